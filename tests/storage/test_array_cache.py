import errno
import os
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest

from tocsin.storage import array_cache
from tocsin.storage.array_cache import load_or_build_arrays


@pytest.fixture
def build():
    return Mock(return_value={"squares": np.arange(1000) ** 2, "none": np.empty(0)})


def load_last_square(entry, build):
    return load_or_build_arrays(entry, ("squares", "none"), build)["squares"][-1]


def test_concurrent_workers_build_an_entry_once(tmp_path, build):
    with ThreadPoolExecutor(4) as pool:
        results = set(pool.map(lambda _: load_last_square(tmp_path / "entry", build), range(4)))
    assert (results, build.call_count) == ({999**2}, 1)


@pytest.mark.parametrize("length", [0, 50, 1000])
def test_truncated_entry_is_rebuilt(tmp_path, build, length):
    load_last_square(tmp_path / "entry", build)
    os.truncate(tmp_path / "entry/squares.npy", length)
    assert [load_last_square(tmp_path / "entry", build) for _ in range(2)] == [999**2] * 2
    assert build.call_count == 2


def test_arrays_are_built_once_and_returned_when_the_disk_is_full(tmp_path, build, monkeypatch):
    failing_write = Mock(side_effect=OSError(errno.ENOSPC, "full"))
    monkeypatch.setattr(array_cache, "write_atomically", failing_write)
    assert (load_last_square(tmp_path / "entry", build), build.call_count) == (999**2, 1)


def test_oldest_entries_are_evicted(tmp_path, build):
    for index in range(10):
        load_last_square(tmp_path / str(index), build)
        os.utime(tmp_path / str(index), (index, index))
    assert sorted(entry.name for entry in tmp_path.glob("?")) == list("23456789")
