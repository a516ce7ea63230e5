"""Runs a server in its own process group, with its files and its log in one directory."""

import os
import signal
import socket
import subprocess
import time
from contextlib import suppress
from xml.sax.saxutils import escape

from tests.support.servers.dependencies import RESOURCES_DIRECTORY, install_conda_package
from tocsin.runtime.java_install import find_or_install_java

LOOPBACK_HOST = "127.0.0.1"
_OPENED_PACKAGES = ("lang", "lang.reflect", "io", "net", "nio", "util", "util.regex")
_OPENED_PACKAGES += ("util.concurrent", "util.concurrent.atomic", "time", "text")
_allocated_ports = set()


def find_free_port():
    """Return a port below the ephemeral range, so that no client binds it before the server."""
    ports = range(10_000 + os.getpid() % 200 * 100, 32_000)
    for port in ports:
        with suppress(OSError), socket.socket() as probe:
            probe.bind((LOOPBACK_HOST, port))
            if port not in _allocated_ports:
                _allocated_ports.add(port)
                return port
    raise OSError(f"No port from {ports[0]} to {ports[-1]} is free on {LOOPBACK_HOST}.")


def is_port_listening(port):
    with socket.socket() as client:
        return client.connect_ex((LOOPBACK_HOST, port)) == 0


def build_java_command(classpath, *arguments, heap_megabytes=512, use_java_17=False):
    """Return the command of a JVM tuned for fast start-up. Hadoop 3.3 needs `use_java_17`."""
    if use_java_17:
        bin_directory = install_conda_package("openjdk=17")
    else:
        bin_directory = find_or_install_java() / "bin"
    return [
        str(bin_directory / "java"),
        *(f"-Xmx{heap_megabytes}m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"),
        *(f"--add-opens=java.base/java.{package}=ALL-UNNAMED" for package in _OPENED_PACKAGES),
        f"-Dlog4j.configuration={(RESOURCES_DIRECTORY / 'log4j.properties').as_uri()}",
        "-Djava.net.preferIPv4Stack=true",
        *("-cp", classpath, *map(str, arguments)),
    ]


def write_hadoop_site_xml(path, properties):
    """Write `properties` to `path` in Hadoop's XML configuration format."""
    elements = (
        f"<property><name>{name}</name><value>{escape(str(value))}</value></property>\n"
        for name, value in properties.items()
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"<configuration>\n{''.join(elements)}</configuration>\n")


class ServerProcess:
    """Runs `command` in `directory` during a `with` block, in which it can be killed and restarted.

    `start` blocks until `is_ready()` is true. `popen_options` are passed to `subprocess.Popen`.
    """

    def __init__(self, directory, command, is_ready, **popen_options):
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory
        self.log_path = directory / "server.log"
        self._command = command
        self._is_ready = is_ready
        self._popen_options = popen_options

    def start(self):
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                self._command,
                cwd=self.directory,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **self._popen_options,
            )
        try:
            self.wait_until(self._is_ready)
        except BaseException:
            self.kill()
            raise
        return self

    def read_log(self):
        return self.log_path.read_text(errors="replace")

    def wait_until(self, condition, timeout_seconds=400):
        """Poll `condition`. Raises RuntimeError if the server exits or `timeout_seconds` pass."""
        deadline = time.monotonic() + timeout_seconds
        while not condition():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{self.log_path}:\n{self.read_log()[-4000:]}")
            time.sleep(0.2)

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.stdin.close()
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
