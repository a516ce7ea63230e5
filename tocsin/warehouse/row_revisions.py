"""Rows that are updated by appending them again: the highest revision is current."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tocsin.columnar.conversion import filter_rows, from_numpy, to_numpy
from tocsin.timestamps import get_current_micros


def add_revision_column(rows: pa.Table) -> pa.Table:
    """Return `rows` with the current time as their `revision`."""
    return rows.append_column("revision", from_numpy(np.full(len(rows), get_current_micros())))


def select_latest_revisions(rows: pa.Table, keys: Sequence[str]) -> pa.Table:
    """Return the `rows` of the highest revision for each value of `keys`, or all without `keys`."""
    if not keys or not len(rows):
        return rows
    codes = [to_numpy(pc.rank(rows[key], tiebreaker="dense")) for key in keys]
    _, groups = np.unique(np.stack(codes), axis=1, return_inverse=True)
    revisions = to_numpy(rows["revision"])
    highest = np.zeros(groups.max() + 1, np.int64)
    np.maximum.at(highest, groups, revisions)
    return filter_rows(rows, revisions == highest[groups])
