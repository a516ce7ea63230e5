import socket

import pytest

from tocsin.cli.main import main


@pytest.fixture
def run_doctor(tmp_path, monkeypatch, capsys):
    """A function that returns the exit status, and the output line of each check."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    for name in ("HADOOP_CONF_DIR", "YARN_CONF_DIR"):
        monkeypatch.delenv(name, raising=False)

    def run_command(settings, *argv):
        (tmp_path / "tocsin.toml").write_text(settings)
        status = main(["doctor", *argv])
        return status, {line.split()[1]: line for line in capsys.readouterr().out.splitlines()}

    return run_command


def test_local_home_passes_and_keeps_no_probe_file(run_doctor, tmp_path):
    status, lines = run_doctor("", "--home", "home")
    assert (status, list(lines)) == (0, ["Java", "model", "home"])
    assert not list(tmp_path.glob("home/*"))


def test_each_unreachable_component_fails_with_advice(run_doctor, monkeypatch):
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unlistening_socket.getsockname()[1]}"
        monkeypatch.setenv("TOCSIN_WEBHDFS", f"offline=http://{address}")
        status, lines = run_doctor(
            f'[tables]\nmetastore = "thrift://{address}"\nserver = "hive://{address}"\n'
            f'[collect]\nflume = "http://{address}"\n[spark]\nmaster = "yarn"\n',
            *("--home", "hdfs://offline/tocsin", "--model", "nowhere"),
        )
    expected_advice = {
        "model": "nowhere",
        "HDFS": "must reach the HTTP ports",
        "executors": "set HADOOP_CONF_DIR",
        "metastore": "correct `[tables] metastore`",
        "HiveServer2": "Is HiveServer2 running",
        "Flume": "Start the agent",
    }
    assert status == 1
    assert [name for name, line in lines.items() if line.startswith("FAILED")] == list(
        expected_advice
    )
    assert [name for name in expected_advice if expected_advice[name] not in lines[name]] == []
