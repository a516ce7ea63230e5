"""Lease-based locks for HDFS, which has no locks. The lease of a dead holder expires.

A lock is a directory. Each contender creates an entry in it, and holds the lock if it then lists no
other unexpired entry. Ages use the NameNode's clock, so the contenders' clocks need not agree.
"""

import errno
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread
from uuid import uuid4

from tocsin.errors import TocsinError
from tocsin.storage.protocol import LockTimeoutError
from tocsin.storage.webhdfs import WebHdfsClient

LEASE_SECONDS = 30.0
_RENEWALS_PER_LEASE = 15

_held_leases: set[_Lease] = set()


@contextmanager
def acquire_hdfs_lock(client: WebHdfsClient, path: str, timeout_seconds: float) -> Iterator[None]:
    """Hold the lock `path` on `client`. Raises LockTimeoutError after `timeout_seconds` (>= 0).

    A positive timeout is extended until the holder is known to be alive or dead.
    """
    entry, deadline = f"{path}/{uuid4().hex}", time.monotonic() + timeout_seconds
    first_seen_ms: dict[str, int] = {}
    try:
        while True:
            requested_at = time.monotonic()
            client.make_directory(entry)
            others = {f"{path}/{s.name}": s.modified_ms for s in client.list_directory(path)}
            now_ms = others.pop(entry, None)
            for other, renewed_ms in list(others.items()):
                if now_ms and now_ms - renewed_ms > LEASE_SECONDS * 1000:
                    client.delete_path(other)
                    del others[other]
            if now_ms and not others:
                break
            client.delete_path(entry)
            alive = any(first_seen_ms.setdefault(other, ms) != ms for other, ms in others.items())
            timed_out = timeout_seconds > 0 and alive and time.monotonic() > deadline
            if timed_out or timeout_seconds == 0:
                raise LockTimeoutError(path)
            time.sleep(random.uniform(0.005, 0.1))
        with _Lease(client, entry, now_ms, requested_at):
            yield
    finally:
        with suppress(OSError):  # Then the lease expires.
            client.delete_path(entry)


def check_leases_held() -> None:
    """Raise TocsinError if a lock was lost, or OSError if it may be. Call it before each change."""
    for lease in list(_held_leases):
        cause = f"its lease was not renewed within {LEASE_SECONDS:g} s"
        if lease.lost:
            raise TocsinError(f"Lost the HDFS lock {lease.entry}: {cause}.")
        if time.monotonic() > lease.valid_until:
            raise OSError(errno.ETIMEDOUT, "the HDFS lock was not renewed in time", lease.entry)


class _Lease:
    def __init__(self, client: WebHdfsClient, entry: str, now_ms: int, requested_at: float) -> None:
        self.entry, self.lost = entry, False
        self._client, self._created_ms, self._renewed_at = client, now_ms, requested_at
        self._acquired_at, self._released = time.monotonic(), Event()
        self.valid_until = requested_at + 0.8 * LEASE_SECONDS

    def __enter__(self) -> None:
        _held_leases.add(self)
        Thread(target=self._renew_until_released, daemon=True).start()

    def __exit__(self, *_: object) -> None:
        _held_leases.discard(self)
        self._released.set()

    def _renew_until_released(self) -> None:
        while not self._released.wait(LEASE_SECONDS / _RENEWALS_PER_LEASE):
            now = time.monotonic()
            held_ms = round((now - self._acquired_at) * 1000)
            try:
                self._client.set_modification_time(self.entry, self._created_ms + held_ms)
            except FileNotFoundError:
                self.lost = True
                return
            except OSError:
                continue
            # After an expiry a contender may be about to delete the entry: require two renewals.
            self.valid_until = self._renewed_at + 0.8 * LEASE_SECONDS
            self._renewed_at = now
