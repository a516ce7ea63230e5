"""A PostgreSQL server with password authentication, and a launcher for Sqoop."""

import os
import secrets
import shlex
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from tests.support.servers.dependencies import install_conda_package, resolve_maven_classpath
from tests.support.servers.server_process import (
    LOOPBACK_HOST,
    ServerProcess,
    build_java_command,
    find_free_port,
)


class PostgresServer(ServerProcess):
    """Serves the database `postgres` to the user `tocsin`."""

    user = "tocsin"

    def __init__(self):
        self.port = find_free_port()
        self.password = secrets.token_hex(8)
        self.url = f"jdbc:postgresql://{LOOPBACK_HOST}:{self.port}/postgres"
        jar = resolve_maven_classpath("postgresql")
        self.export_settings_toml = (
            f'[export]\nurl = "{self.url}"\nuser = "{self.user}"\ndriver = "{jar}"\n'
        )
        directory = Path(tempfile.mkdtemp(prefix="tocsin-postgres-"))
        account = {"user": "nobody"} if os.geteuid() == 0 else {}
        self._bin_directory = install_conda_package("postgresql")
        (directory / "password").write_text(self.password)
        if account:
            shutil.chown(directory, **account)
        init_command = [self._bin_directory / "initdb", "-D", "data", "-U", self.user]
        init_command += ["--pwfile=password", "--auth=scram-sha-256"]
        init_command += ["--encoding=UTF8", "--no-locale", "--no-sync"]
        subprocess.run(
            init_command, cwd=directory, check=True, stdout=subprocess.DEVNULL, **account
        )
        command = [self._bin_directory / "postgres", "-D", "data"]
        command += ["-h", LOOPBACK_HOST, "-p", str(self.port), "-k", "", "-F"]
        super().__init__(directory, command, lambda: "ready to" in self.read_log(), **account)

    def run_sql(self, statement):
        """Run `statement`, and return its output without the header row."""
        uri = f"postgresql://{self.user}@{LOOPBACK_HOST}:{self.port}/postgres"
        environment = os.environ | {"PGPASSWORD": self.password, "PGCLIENTENCODING": "UTF8"}
        command = [self._bin_directory / "psql", uri, "-XAtqc", statement]
        return subprocess.check_output(command, env=environment, encoding="utf-8").rstrip("\n")

    def kill(self):
        self.process.send_signal(signal.SIGQUIT)  # killpg misses its children, which call setsid
        self.process.wait(60)
        super().kill()
        shutil.rmtree(self.directory)


def write_sqoop_launcher(directory, hdfs):
    """Write a script `sqoop` for `hdfs` into `directory`. It runs MapReduce in local mode."""
    classpath = f"{hdfs.conf_directory}:{resolve_maven_classpath('sqoop')}:PLACEHOLDER"
    command = shlex.join(build_java_command(classpath, "org.apache.sqoop.Sqoop", use_java_17=True))
    command = command.replace(":PLACEHOLDER", ':"$HADOOP_CLASSPATH"')  # like bin/hadoop
    script_path = directory / "sqoop"
    script_path.write_text(
        f'#!/bin/sh\nexport HADOOP_MAPRED_HOME={directory}\nexec {command} "$@"\n'
    )
    script_path.chmod(0o755)
    return script_path
