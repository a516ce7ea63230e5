"""Tests WebHDFS and PyHive against an HDFS and a HiveServer2 that require Kerberos."""

import subprocess
import sys

from tests.support.commands import run_tocsin
from tests.support.servers.hadoop import HdfsCluster
from tests.support.servers.hive import HiveServices
from tests.support.servers.kdc import TICKET_LIFETIME_SECONDS, KerberosServer

# Accesses both servers before and after the first ticket expires.
TICKET_RENEWAL_SCRIPT = f"""
import sys, time
from tocsin.config.settings import load_settings
from tocsin.storage.factory import open_storage
from tocsin.warehouse.hiveserver_client import HiveServerClient

for delay_seconds in ({TICKET_LIFETIME_SECONDS + 1}, 0):
    open_storage(sys.argv[1]).write_atomically("file", b"content")
    with HiveServerClient(load_settings().tables) as client:
        print(open_storage(sys.argv[1]).read_bytes("file").decode(), *client.execute("SELECT 1")[0])
    time.sleep(delay_seconds)
"""


def test_keytab_renews_expired_tickets_and_doctor_reports_missing_credentials(tmp_path):
    with (
        KerberosServer(tmp_path / "kdc") as kdc,
        HdfsCluster(tmp_path / "hdfs", kdc) as hdfs,
        HiveServices(tmp_path / "hive", hdfs, kdc) as hive,
    ):
        home = f"{hdfs.url}/tocsin"
        (tmp_path / "tocsin.toml").write_text(f'[tables]\nserver = "{hive.url}"\nauth = "kerberos"')
        environment = kdc.environment | {
            "HADOOP_CONF_DIR": str(hdfs.conf_directory),
            "XDG_STATE_HOME": str(tmp_path),
        }
        doctor = run_tocsin(
            "doctor", "--home", home, cwd=tmp_path, env=environment, expected_status=1
        )
        environment["KRB5_CLIENT_KTNAME"] = str(kdc.keytab)
        command = [sys.executable, "-c", TICKET_RENEWAL_SCRIPT, home]
        output = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    failed_checks = {line.split()[1] for line in doctor.stdout.splitlines() if "Run kinit" in line}
    assert failed_checks >= {"HDFS", "HiveServer2"}
    assert output.splitlines() == ["content 1"] * 2
