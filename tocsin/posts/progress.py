"""Reports the progress, the warnings and the final counts of reading."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from tocsin.posts.schema import ParsedBatch

_MAX_LOGGED_REJECTS = 5
log = logging.getLogger(__name__)


class ReadSummary:
    """Counts posts and rejects."""

    def __init__(self) -> None:
        self._post_count = self._reject_count = 0
        self._examples: list[dict[str, str]] = []

    def count_batch(self, batch: ParsedBatch) -> ParsedBatch:
        """Count `batch`, and return it."""
        self._post_count += len(batch.posts)
        self._reject_count += len(batch.rejects)
        self._examples += batch.rejects[: _MAX_LOGGED_REJECTS - len(self._examples)].to_pylist()
        return batch

    def log_counts(self, duplicate_count: int | None = None) -> None:
        """Log the first rejects, the counts and any `duplicate_count`. Warns of dropped records."""
        for reject in self._examples:
            log.warning("%(file)s, %(position)s: %(cause)s.", reject)
        counts = {"post": self._post_count - (duplicate_count or 0), "reject": self._reject_count}
        if duplicate_count is not None:
            counts["duplicate"] = duplicate_count
        parts = (f"{count:,} {noun}{'' if count == 1 else 's'}" for noun, count in counts.items())
        level = logging.WARNING if self._reject_count or duplicate_count else logging.INFO
        log.log(level, "%s.", ", ".join(parts))


class _MessageListHandler(logging.Handler):
    def __init__(self, level: int) -> None:
        super().__init__(level)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append(record.getMessage())


@contextmanager
def capture_warnings() -> Iterator[list[str]]:
    """Redirect the warnings of `tocsin.posts` from the log to the yielded list."""
    logger = logging.getLogger("tocsin.posts")
    logger.addHandler(handler := _MessageListHandler(logging.WARNING))
    propagated, logger.propagate = logger.propagate, False
    try:
        yield handler.messages
    finally:
        logger.propagate = propagated
        logger.removeHandler(handler)


def show_progress(batches: Iterable[ParsedBatch]) -> Iterator[ParsedBatch]:
    """Yield `batches`. After one second, show a post counter if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield from batches
        return
    from tqdm import tqdm

    with tqdm(unit=" posts", unit_scale=True, delay=1, leave=False) as progress:
        for batch in batches:
            yield batch
            progress.update(len(batch.posts))
