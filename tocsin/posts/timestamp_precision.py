"""Detects rounded timestamps. Posts that share a timestamp look like a burst to any detector."""

import math
from collections import Counter

import numpy as np
import pyarrow as pa

from tocsin.errors import TocsinError
from tocsin.posts.read_options import ReadOptions
from tocsin.timestamps import MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND, MicrosArray

# UTC offsets are multiples of 15 minutes, so a local hour or day is on the first grid. A
# spreadsheet that displays 1465831557 as 1.46583E+09 saves timestamps on the second.
_GRIDS = 5 * MICROS_PER_MINUTE, 1000 * MICROS_PER_SECOND
_MIN_SPIKE_POSTS, _MIN_POSTS, _MIN_DISTINCT_TEXTS = 5, 20, 50
NO_SECONDS_MESSAGE = (
    "many times have no seconds, as when Excel saves CSV, so alert times may be up to a minute "
    "early. Use the original export if it is available"
)


def has_precise_timestamps(times: MicrosArray, options: ReadOptions) -> bool:
    """Return True only if a file's `times` cannot cause a warning or error under `options`."""
    if options.rounded_times or not options.need_time:
        return True
    rounded_count = int(np.count_nonzero(times % math.gcd(MICROS_PER_MINUTE, *_GRIDS) == 0))
    return rounded_count < _MIN_SPIKE_POSTS or 4 * rounded_count <= len(times)


class TimestampPrecisionChecker:
    """Checks a file incrementally. Round timestamps count only if many posts share them."""

    def __init__(self) -> None:
        self._post_count = self._on_minute_count = self._on_grid_count = 0
        self._spikes: Counter[int] = Counter()  # the first grid timestamps that many posts share
        self._has_minute_spike = False

    @property
    def lacks_seconds(self) -> bool:
        """Whether enough timestamps are rounded to the minute to affect alerts."""
        is_common = self._post_count >= _MIN_POSTS and 4 * self._on_minute_count > self._post_count
        return self._has_minute_spike and is_common

    def check_batch(self, times: MicrosArray, texts: pa.Array) -> None:
        """Add posts with `times` and `texts`. Raises TocsinError if rounded to 5 min or more."""
        self._post_count += len(times)
        values, counts = np.unique(times[times % math.gcd(*_GRIDS) == 0], return_counts=True)
        on_grid = (values % _GRIDS[0] == 0) | (values % _GRIDS[1] == 0)
        self._on_grid_count += int(counts[on_grid].sum())
        if len(self._spikes) < 2:
            for index in np.flatnonzero(on_grid & (counts >= _MIN_SPIKE_POSTS))[:2]:
                self._spikes[int(values[index])] += int(counts[index])
        minute_counts = np.unique(times[times % MICROS_PER_MINUTE == 0], return_counts=True)[1]
        self._on_minute_count += int(minute_counts.sum())
        self._has_minute_spike |= bool((minute_counts >= _MIN_SPIKE_POSTS).any())
        is_mostly_on_grid = self._on_grid_count >= 0.9 * self._post_count
        if self._spikes and self._post_count >= _MIN_POSTS and is_mostly_on_grid:
            micros, count = self._spikes.most_common(1)[0]
            # A single spike is either a file of one hour or day, or one text posted many times.
            is_period = micros % MICROS_PER_HOUR == 0 and len(texts.unique()) >= _MIN_DISTINCT_TEXTS
            if len(self._spikes) > 1 or is_period:
                raise TocsinError(
                    f"the times are rounded, as to the hour or the day: {count:,} posts are at "
                    f"{np.datetime64(micros // MICROS_PER_SECOND, 's')}Z, which would raise a "
                    "false alert. Name a column of exact times with --time-column, or say "
                    "--rounded-times to read them anyway"
                )
