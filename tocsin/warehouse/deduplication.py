"""Finds the posts that are already stored, at a cost that does not grow with the warehouse."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tocsin.columnar.conversion import to_numpy
from tocsin.posts.post_key import keys_to_uint64_pairs
from tocsin.storage.protocol import Storage
from tocsin.timestamps import MICROS_PER_DAY, MicrosArray
from tocsin.warehouse import data_files
from tocsin.warehouse.data_files import DataFile
from tocsin.warehouse.table_definitions import POSTS

REQUIRED_COLUMNS = ("post_key", "created_at", "received_at", "platform")
# A duplicate usually has the same timestamp, so only the files that cover it are searched. But each
# Bluesky server assigns its own, and a future one is clamped again on each arrival. For such posts
# the nearest files are searched too, within these limits.
SEARCH_MARGIN_MICROS, _MAX_NEARBY_ROWS = MICROS_PER_DAY, 4_000_000


def compute_duplicate_mask(
    storage: Storage, posts: pa.Table, files: Sequence[DataFile]
) -> NDArray[np.bool_]:
    """Return a mask of the `posts` that repeat an earlier row, or one in `files` on `storage`."""
    order, (high, low) = _sort_keys(posts["post_key"])
    times = to_numpy(posts["created_at"])[order]
    sorted_mask = np.zeros(len(order), bool)
    sorted_mask[1:] = (high[1:] == high[:-1]) & (low[1:] == low[:-1])
    is_clamped = pc.any(pc.equal(posts["created_at"], posts["received_at"])).as_py()
    has_unstable_times = is_clamped or posts["platform"].null_count < len(posts)
    nearby = _select_nearby_files(files, times) if has_unstable_times else set()
    for file in nearby.union(data_files.select_files_containing(files, np.sort(times))):
        rows = slice(None) if file in nearby else file.time_range.contains(times)
        stored_high, stored_low = _read_sorted_keys(storage, file)
        index = stored_high.searchsorted(high[rows]).clip(max=len(stored_high) - 1)
        sorted_mask[rows] |= (stored_high[index] == high[rows]) & (stored_low[index] == low[rows])
    mask = np.empty_like(sorted_mask)
    mask[order] = sorted_mask
    return mask


def _select_nearby_files(files: Sequence[DataFile], times: MicrosArray) -> set[DataFile]:
    first, last = int(times.min()), int(times.max())
    ranked = sorted(files, key=lambda f: max(f.time_range.first - last, first - f.time_range.last))
    totals = accumulate((file.row_count for file in ranked), initial=0)
    return {file for file, total in zip(ranked, totals, strict=False) if total < _MAX_NEARBY_ROWS}


@data_files.cache_per_file(max_megabytes=96)
def _read_sorted_keys(storage: Storage, file: DataFile) -> NDArray[np.uint64]:
    return _sort_keys(data_files.read_files(storage, POSTS, [file], ["post_key"])["post_key"])[1]


def _sort_keys(keys: pa.ChunkedArray) -> tuple[NDArray[np.intp], NDArray[np.uint64]]:
    """Return the sort order of `keys`, and their sorted high and low halves as two rows."""
    pairs = keys_to_uint64_pairs(keys)
    order = pairs[:, 0].argsort()
    if (np.diff(pairs[order, 0]) == 0).any():
        order = np.lexsort(pairs.T[::-1])  # Slower, but stable: the first duplicate stays first.
    return order, np.ascontiguousarray(pairs[order].T)
