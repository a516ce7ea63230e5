from typing import get_protocol_members

import pytest

from tocsin.storage.factory import open_storage
from tocsin.storage.hdfs import HdfsStorage
from tocsin.storage.local import LocalStorage
from tocsin.storage.protocol import PartitionSwitch, Storage


@pytest.mark.parametrize("implementation", [LocalStorage, HdfsStorage])
def test_implementation_defines_every_member_and_inherits_none(implementation):
    assert implementation.__bases__ == (object,)
    assert get_protocol_members(Storage) - vars(implementation).keys() == {"root"}


def test_local_storage_contains_linked_paths_but_not_siblings(tmp_path):
    (home := tmp_path / "home").mkdir()
    (tmp_path / "alias").symlink_to(home)
    (home / "tocsin.toml").symlink_to(tmp_path / "elsewhere.toml")
    storage = open_storage(home)
    assert storage.contains_local_path(tmp_path / "alias")
    assert storage.contains_local_path(tmp_path / "alias/tocsin.toml")
    assert not storage.contains_local_path(tmp_path / "home2")


def test_check_access_leaves_no_file(tmp_path):
    open_storage(tmp_path).check_access()
    assert not any(tmp_path.iterdir())


def test_in_place_switch_is_idempotent(tmp_path):
    storage = open_storage(tmp_path)
    for path in ("live/part_old", "live/part_kept", "fresh/part_new"):
        storage.write_atomically(path, b"")
    switch = PartitionSwitch("live", ["part_old"], "fresh", "stale", "barrier")
    for _ in range(2):
        switch.apply_in_place(storage)
        assert storage.list_directory("live") == ["part_kept", "part_new"]
