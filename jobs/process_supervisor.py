"""Supervises a stream's child processes: collectors, discovery and periodic commands."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from tocsin.cluster.job_arguments import StreamArguments
from tocsin.config.settings import Settings
from tocsin.jobs.spark_session import log

_COLLECTOR_RESTART_SECONDS, _STOP_TIMEOUT_SECONDS = 10, 10
_DISCOVERY_RESTART_SECONDS = 60  # Each start reads days of posts.


@dataclass
class _SupervisedCommand:
    argv: list[str]
    restart_seconds: float  # From its exit to its next start.
    next_start_time: float = 0
    process: subprocess.Popen[bytes] | None = None


class ProcessSupervisor:
    """Runs the commands that `arguments` and `settings` enable, and restarts them.

    Each has its own process, so that it can neither slow a batch nor leak memory into the driver.
    """

    def __init__(self, arguments: StreamArguments, settings: Settings) -> None:
        self._shared_options = [f"--home={arguments.home}"]
        self._shared_options += [f"--config={arguments.config}"] if arguments.config else []
        self._commands = [
            _SupervisedCommand(["collect", source], _COLLECTOR_RESTART_SECONDS)
            for source in arguments.collect
        ]
        argv = ["maintain", "--scheduled"]
        interval = settings.tables.maintain_seconds
        if arguments.retention_days:
            argv.append(f"--retention-days={arguments.retention_days}")
        self._commands.append(_SupervisedCommand(argv, interval, time.monotonic() + interval))
        if settings.corroboration.feeds:
            argv = ["corroborate", "--scheduled"]
            self._commands.append(_SupervisedCommand(argv, settings.corroboration.seconds))
        if settings.discovery.live:
            argv = ["discover", "--follow", f"--parent={os.getpid()}"]
            start_time = time.monotonic() + settings.discovery.seconds
            self._commands.append(_SupervisedCommand(argv, _DISCOVERY_RESTART_SECONDS, start_time))

    def __enter__(self) -> Self:
        self.poll_and_restart()
        return self

    def __exit__(self, *_: object) -> None:
        running = [command.process for command in self._commands if command.process]
        for process in running:
            process.terminate()
        for process in running:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_STOP_TIMEOUT_SECONDS)
            process.kill()
            process.wait()

    def poll_and_restart(self) -> None:
        """Reschedule the commands that have exited, and start those that are due."""
        for command in self._commands:
            if command.process and (status := command.process.poll()) is not None:
                delay = command.restart_seconds
                command.process, command.next_start_time = None, time.monotonic() + delay
                if status:
                    log.error("`tocsin %s` failed. Restarting it in %d s.", command.argv[0], delay)
            elif not command.process and time.monotonic() >= command.next_start_time:
                argv = [sys.executable, "-P", "-m", "tocsin", *command.argv, *self._shared_options]
                command.process = subprocess.Popen(argv, stdin=subprocess.DEVNULL)
