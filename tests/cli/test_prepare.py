from pathlib import Path

import pytest

from tocsin.cli.main import main
from tocsin.cluster import job_submission
from tocsin.runtime import java_install


@pytest.fixture
def submitted_homes(monkeypatch, tmp_path):
    """The home of each job, under a fake `submit_spark_job` that writes the requested archive."""
    homes = []

    def submit_fake_job(arguments, conf):
        homes.append(arguments.home)
        for option in conf.values():
            Path(option.strip('"').partition("=")[2]).write_bytes(b"classes")

    archive_path = tmp_path / "an environment/share/spark.jsa"
    monkeypatch.setattr(job_submission, "submit_spark_job", submit_fake_job)
    monkeypatch.setattr(java_install, "find_or_install_java", lambda: None)
    monkeypatch.setattr(java_install, "CLASS_ARCHIVE_PATH", archive_path)
    return homes


def test_only_the_class_archive_remains(submitted_homes):
    assert main(["prepare"]) == 0
    files = java_install.CLASS_ARCHIVE_PATH.parent.iterdir()
    assert [file.read_bytes() for file in files] == [b"classes"]


def test_unwritable_environment_fails_with_advice(submitted_homes, tmp_path, capsys):
    (tmp_path / "an environment").touch()  # A file in the path blocks even root.
    assert (main(["prepare"]), submitted_homes) == (1, [])
    assert "as the user who installed tocsin" in capsys.readouterr().err
