"""Time units, conversions and ranges. A stored timestamp is microseconds since the Unix epoch."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from time import time_ns
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:  # The command line imports this module, and NumPy is slow to import.
    import numpy as np
    from numpy.typing import NDArray

SECONDS_PER_MINUTE, SECONDS_PER_HOUR, SECONDS_PER_DAY = 60, 3600, 86_400
MINUTES_PER_HOUR, MINUTES_PER_DAY, HOURS_PER_DAY = 60, 1440, 24
MICROS_PER_SECOND = 1_000_000
MICROS_PER_MINUTE = SECONDS_PER_MINUTE * MICROS_PER_SECOND
MICROS_PER_HOUR = SECONDS_PER_HOUR * MICROS_PER_SECOND
MICROS_PER_DAY = SECONDS_PER_DAY * MICROS_PER_SECOND
EPOCH = datetime.fromtimestamp(0, UTC)
_MICROSECOND = timedelta(microseconds=1)

type MicrosArray = NDArray[np.int64]


class TimeRange(NamedTuple):
    """The timestamps from `first` to `last` microseconds, both inclusive."""

    first: int
    last: int

    @classmethod
    def from_datetimes(cls, since: datetime | None, until: datetime | None) -> TimeRange:
        """Return the range from `since` to `until`, where None is unbounded."""
        first = datetime_to_micros(since) if since else ALL_TIME.first
        return cls(first, datetime_to_micros(until) if until else ALL_TIME.last)

    def overlaps(self, other: TimeRange) -> bool:
        """Return whether this range and `other` share a timestamp."""
        return self.first <= other.last and other.first <= self.last

    def widen(self, margin_micros: int) -> TimeRange:
        """Return this range extended by `margin_micros` at each end."""
        return TimeRange(self.first - margin_micros, self.last + margin_micros)

    def contains(self, timestamps: MicrosArray) -> NDArray[np.bool_]:
        """Return a mask of the `timestamps` that are in this range."""
        return (timestamps >= self.first) & (timestamps <= self.last)


ALL_TIME = TimeRange(-(2**62), 2**62)


def get_current_micros() -> int:
    """Return the wall-clock time."""
    return time_ns() // 1000


def datetime_to_micros(value: datetime | timedelta) -> int:
    """Return `value`, an aware datetime or a duration, in microseconds."""
    return (value - EPOCH if isinstance(value, datetime) else value) // _MICROSECOND


def micros_to_datetime(micros: int) -> datetime:
    """Return the UTC datetime of the timestamp `micros`."""
    return EPOCH + int(micros) * _MICROSECOND


def seconds_to_datetime(seconds: float) -> datetime:
    """Return the UTC datetime of the Unix timestamp `seconds`."""
    return EPOCH + timedelta(seconds=seconds)


def merge_time_ranges(ranges: Iterable[TimeRange], max_gap_micros: int = 0) -> list[TimeRange]:
    """Return `ranges` sorted, with those that are at most `max_gap_micros` apart merged.

    >>> merge_time_ranges([TimeRange(5, 9), TimeRange(0, 3)], max_gap_micros=2)
    [TimeRange(first=0, last=9)]
    """
    merged: list[TimeRange] = []
    for time_range in sorted(ranges):
        if merged and time_range.first <= merged[-1].last + max_gap_micros:
            merged[-1] = TimeRange(merged[-1].first, max(merged[-1].last, time_range.last))
        else:
            merged.append(time_range)
    return merged
