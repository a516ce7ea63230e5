import json
import os
from itertools import count

import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

from tests.support.commands import make_flat_post, read_comparable_tables
from tocsin.errors import TocsinError, UsageError
from tocsin.pipeline import maintenance
from tocsin.posts import read_posts
from tocsin.warehouse import Warehouse, data_files
from tocsin.warehouse.table_definitions import POSTS


class SimulatedCrash(BaseException):
    pass


def test_open_rejects_a_directory_without_a_warehouse_and_creates_nothing(tmp_path):
    with pytest.raises(UsageError, match="no warehouse here"):
        Warehouse.open(tmp_path / "typo")
    assert not any(tmp_path.iterdir())


def test_open_rejects_a_newer_format_version(home):
    (home.home_path / "warehouse/_format.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(TocsinError, match="newer tocsin"):
        Warehouse.open(home.home_path, create=True)


def test_column_missing_from_an_old_file_reads_as_null(home):
    home.add_records([make_flat_post(1, lang="en")])
    (path,) = home.home_path.glob("warehouse/posts/*/*.parquet")
    pq.write_table(pq.ParquetFile(path).read().drop_columns("lang"), path)
    assert (home.read_column("posts", "id"), home.read_column("posts", "lang")) == (["1"], [None])


def test_pyarrow_reads_a_table_as_partitioned_parquet(home):
    home.add_records([make_flat_post(1), make_flat_post(2, "2024-03-02T00:00:00Z")])
    table = pyarrow.dataset.dataset(
        home.home_path / "warehouse/posts", partitioning="hive"
    ).to_table()
    assert table["day"].to_pylist() == ["2024-03-01", "2024-03-02"]


def test_read_is_retried_after_a_concurrent_compaction(home):
    home.add_records([make_flat_post(1)])
    home.add_records([make_flat_post(2)])
    attempts = count()

    def count_rows(snapshot):
        files = snapshot.list_files(POSTS)
        if next(attempts) == 0:
            maintenance.compact_tables(home.store)
        return len(data_files.read_files(snapshot.storage, POSTS, files))

    assert home.store.read_with_retry(count_rows) == 2
    assert next(attempts) == 2


@pytest.mark.slow
def test_compaction_crash_after_any_rename_loses_and_duplicates_no_row(new_home, monkeypatch):
    rename = os.replace
    for step in count():
        home, countdown = new_home(), count(step, -1)
        home.add_records([make_flat_post(1)])
        home.add_records([make_flat_post(2)])
        expected = read_comparable_tables(home.home_path)

        def replace_then_crash(source, target, countdown=countdown):
            rename(source, target)
            if next(countdown) == 0:
                raise SimulatedCrash

        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", replace_then_crash)
            try:
                maintenance.compact_tables(home.store)
                break
            except SimulatedCrash:
                pass
        assert read_comparable_tables(home.home_path) == expected
        assert home.add_records([make_flat_post(1)]).duplicate_count == 1
        maintenance.compact_tables(home.store)
        assert len(home.store.list_files(POSTS)) == 1
    assert step >= 10


def test_remove_stale_staging_removes_only_abandoned_directories(home):
    (abandoned := home.home_path / "warehouse/_staging/abandoned").mkdir(parents=True)
    with home.store.create_staging_directory() as directory:
        home.stage_records(directory, [make_flat_post(1)])
        home.store.remove_stale_staging()
        assert any((home.home_path / directory).iterdir())
    assert not any(abandoned.parent.iterdir())


def test_inaccessible_path_raises_instead_of_appearing_absent(home):
    (home.home_path / "loop").symlink_to("loop")  # ELOOP affects even the root user.
    assert not home.store.storage.exists("absent")
    with pytest.raises(OSError, match="symbolic links"):
        home.store.storage.exists("loop")
    with pytest.raises(OSError, match="symbolic links"):
        read_posts(home.home_path / "loop/posts.csv")
