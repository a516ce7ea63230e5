"""A disk cache of arrays that are slow to build. Workers share them by memory mapping."""

import io
import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tocsin.storage.atomic_write import write_atomically

NamedArrays = Mapping[str, NDArray[Any]]
_MAX_ENTRIES = 8  # in one parent directory


def load_or_build_arrays(
    entry: Path, names: Sequence[str], build: Callable[[], NamedArrays]
) -> NamedArrays:
    """Return the arrays `names` from the directory `entry`. On a miss, one process runs `build`."""
    if arrays := load_cached_arrays(entry, names):
        return arrays
    from filelock import FileLock

    try:
        held_lock = FileLock(entry.parent / ".lock").acquire()
    except OSError:  # A cluster's containers often have no writable cache directory.
        return build()
    with held_lock:
        if arrays := load_cached_arrays(entry, names):  # Another worker built them meanwhile.
            return arrays
        arrays = build()
        with suppress(OSError):
            for name, array in arrays.items():
                np.save(content := io.BytesIO(), array)
                write_atomically(entry / f"{name}.npy", content.getvalue())
            for old in sorted(entry.parent.glob("[!.]*"), key=os.path.getmtime)[:-_MAX_ENTRIES]:
                shutil.rmtree(old, ignore_errors=True)
        return load_cached_arrays(entry, names) or arrays


def load_cached_arrays(entry: Path, names: Sequence[str]) -> NamedArrays | None:
    """Return the read-only arrays `names` from `entry`, or None if any is missing or corrupt."""
    with suppress(OSError, ValueError, EOFError):
        return {name: np.asarray(np.load(entry / f"{name}.npy", mmap_mode="r")) for name in names}
    return None
