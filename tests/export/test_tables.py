from datetime import UTC, datetime, timedelta

import pytest

from tests.support.commands import make_flat_post
from tests.support.warehouse_builder import WarehouseBuilder
from tocsin.cli.main import main
from tocsin.export.tables import EXPORTED_COUNTS, read_changed_rows

NOON = datetime(2024, 3, 1, 12, tzinfo=UTC)


def test_interval_includes_its_minutes_and_the_minutes_recounted_in_it(tmp_path):
    home = WarehouseBuilder(tmp_path)
    home.add_records([make_flat_post(1), make_flat_post(2, "2024-03-02T12:00:00Z")])

    def read_count_ids(since):
        changes = read_changed_rows(home.warehouse, since, since + timedelta(minutes=15))
        return changes[EXPORTED_COUNTS]["id"].to_pylist()

    assert read_count_ids(NOON) == ["2024-03-01T12:00Z"]
    assert read_count_ids(NOON + timedelta(hours=1)) == []
    assert read_count_ids(datetime.now(UTC)) == ["2024-03-01T12:00Z", "2024-03-02T12:00Z"]


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("jdbc:postgresql://127.0.0.1/db?password=hush", "give the password as `password`"),
        ("jdbc:mysql://me:hush@127.0.0.1/db", "give the password as `password`"),
        ("postgresql://127.0.0.1/db", "starts with jdbc:postgresql://"),
        ("jdbc:postgresql://127.0.0.1/db", "set the environment variable TOCSIN_EXPORT_PASSWORD"),
    ],
)
def test_invalid_settings_are_rejected_before_connecting(tmp_path, capsys, monkeypatch, url, cause):
    monkeypatch.delenv("TOCSIN_EXPORT_PASSWORD", raising=False)
    (WarehouseBuilder(tmp_path).home_path / "tocsin.toml").write_text(
        f'[export]\nurl = "{url}"\nuser = "me"'
    )
    assert main(["export", "--home", str(tmp_path)]) == 2
    stderr = capsys.readouterr().err
    assert cause in stderr
    assert "hush" not in stderr
