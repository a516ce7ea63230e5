"""Passes arguments, stop signals and the result between a command and its job's local driver."""

import os
import pickle
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path
from threading import Thread
from typing import Any

from tocsin.cluster.job_arguments import JobArguments
from tocsin.errors import TocsinError
from tocsin.runtime.service_lifecycle import handle_stop_signals

_DIRECTORY_ENV_VAR = "TOCSIN_DRIVER_CHANNEL"
_LOG_TAIL_LINES = 20


@dataclass(frozen=True)
class DriverChannel:
    """A private `directory` with the pickled arguments and result, and a FIFO to signal a stop."""

    directory: Path

    @classmethod
    def from_environment(cls) -> DriverChannel | None:
        """In a job, return the channel to its command, or None under a plain `spark-submit`."""
        directory = os.environ.get(_DIRECTORY_ENV_VAR)
        return cls(Path(directory)) if directory else None

    def receive_arguments(self) -> Any:
        """Return the job's arguments. From now on, SIGTERM is raised when the FIFO closes."""
        fifo = os.open(self.directory / "fifo", os.O_RDONLY | os.O_NONBLOCK)
        os.set_blocking(fifo, True)

        def terminate_on_close() -> None:
            os.read(fifo, 1)
            os.kill(os.getpid(), signal.SIGTERM)

        Thread(target=terminate_on_close, daemon=True).start()
        working_directory, arguments = pickle.loads((self.directory / "arguments").read_bytes())
        os.chdir(working_directory)
        return arguments

    def send_result(self, result: object) -> None:
        """Make `run_driver` return `result`, or raise it if it is a TocsinError."""
        (self.directory / "result").write_bytes(pickle.dumps(result))

    def run_driver(self, command: list[str], env: dict[str, str], arguments: JobArguments) -> Any:
        """Run `command` in `env`, pass its driver `arguments`, and return the result.

        Raises TocsinError if the job fails, and KeyboardInterrupt if a signal stops it.
        """
        (self.directory / "arguments").write_bytes(pickle.dumps((Path.cwd(), arguments)))
        os.mkfifo(fifo_path := self.directory / "fifo")
        env = env | {_DIRECTORY_ENV_VAR: str(self.directory)}
        # A signal would end the JVM in the middle of a batch, so only the driver is signaled.
        command = ["bash", "-c", 'trap "" INT TERM; exec "$@"', "bash", *command]
        log_path = self.directory / "jvm.log"
        with fifo_path.open("r+b", buffering=0) as fifo, log_path.open("ab") as log:
            process = subprocess.Popen(
                command, cwd=self.directory, env=env, stdin=subprocess.DEVNULL, stdout=2, stderr=log
            )
            # The first signal stops the driver gracefully, and the second kills the JVM.
            with handle_stop_signals(lambda: process.kill() if fifo.closed else fifo.close()):
                status = process.wait()
                was_stopped = fifo.closed
        if (self.directory / "result").exists():
            result = pickle.loads((self.directory / "result").read_bytes())
            if isinstance(result, TocsinError):
                raise result
            return result
        if status and was_stopped:
            raise KeyboardInterrupt
        if status:
            tail = log_path.read_text(errors="replace").splitlines()[-_LOG_TAIL_LINES:]
            raise TocsinError("\n".join([f"the Spark job failed with status {status}.", *tail]))
        return None
