"""Limits a home to one stream and one `discover --follow`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from tocsin.errors import TocsinError
from tocsin.storage.protocol import LockTimeoutError
from tocsin.warehouse.table_store import TableStore

_HOLDER_BY_LOCK = {"stream": "stream", "follow": "stream or `tocsin discover --follow`"}
_TIMEOUT_SECONDS = 5  # A holder that was just killed may still be exiting.


@contextmanager
def hold_process_lock(store: TableStore, name: str) -> Iterator[None]:
    """Hold the lock `name` of `store`. Raises TocsinError if another process holds it."""
    with ExitStack() as stack:
        try:
            stack.enter_context(store.acquire_lock(name, timeout_seconds=_TIMEOUT_SECONDS))
        except LockTimeoutError:
            home, holder = store.storage.resolve_path(""), _HOLDER_BY_LOCK[name]
            raise TocsinError(f"{home}: another {holder} is running. Stop it first.") from None
        yield
