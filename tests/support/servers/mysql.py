"""A MySQL server with password authentication."""

import os
import secrets
import subprocess

from tests.support.servers.dependencies import install_conda_package, resolve_maven_classpath
from tests.support.servers.server_process import LOOPBACK_HOST, ServerProcess, find_free_port


class MysqlServer(ServerProcess):
    """Serves the database `alerts` to the user `tocsin`, in the time zone UTC+05:45."""

    def __init__(self, directory):
        self.port = find_free_port()
        self.password = secrets.token_hex(8)
        url = f"jdbc:mysql://{LOOPBACK_HOST}:{self.port}/alerts"
        jar = resolve_maven_classpath("mysql")
        self.export_settings_toml = f'[export]\nurl = "{url}"\nuser = "tocsin"\ndriver = "{jar}"\n'
        self._bin_directory = install_conda_package("mysql")
        init_path = directory / "setup.sql"
        init_path.write_text(
            f"ALTER USER root@localhost IDENTIFIED BY '{self.password}';\n"
            f"CREATE USER tocsin IDENTIFIED BY '{self.password}';\n"
            "CREATE DATABASE alerts CHARACTER SET latin1;\nGRANT ALL ON alerts.* TO tocsin;\n"
        )
        command = [
            self._bin_directory / "mysqld",
            "--no-defaults",
            f"--datadir={directory / 'data'}",
        ]
        if os.geteuid() == 0:
            command.append("--user=root")
        command.append("--innodb-use-native-aio=OFF")
        init_command = [*command, "--initialize-insecure", f"--init-file={init_path}"]
        subprocess.run(init_command, check=True, capture_output=True)
        command += [f"--bind-address={LOOPBACK_HOST}", f"--port={self.port}", "--socket=socket"]
        command += ["--mysqlx=OFF", "--skip-log-bin", "--default-time-zone=+05:45"]
        super().__init__(directory, command, lambda: "ready for connections" in self.read_log())

    def run_sql(self, statement):
        """Run `statement`, and return its output without the header row."""
        command = [self._bin_directory / "mysql", "--no-defaults"]
        command += ["-h", LOOPBACK_HOST, "-P", str(self.port), "-u", "tocsin"]
        command += ["--default-character-set=utf8mb4", "-BNre", statement, "alerts"]
        environment = os.environ | {"MYSQL_PWD": self.password}
        return subprocess.check_output(command, env=environment, encoding="utf-8").rstrip("\n")
