"""Request deadlines. Work that misses one continues in the background, for the next request."""

import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from itertools import islice
from threading import Lock, Thread

import pyarrow as pa
from cachetools import LRUCache

from tocsin.dashboard.queries.sized_cache import RAISE_ON_MISS, CacheMissError

REQUEST_TIMEOUT_SECONDS = 0.25
_MIN_WORK_SECONDS = 0.05  # granted even if listing the files used up the timeout
_MAX_STALE_SECONDS = 30
Deadline = float | None  # on the monotonic clock; None waits for the complete result


def get_request_deadline() -> float:
    """Return the deadline of a request that starts now."""
    return time.monotonic() + REQUEST_TIMEOUT_SECONDS


def map_until_deadline[Item, Result](
    deadline: Deadline, task: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Yield `task` of each of `items` in order, computed in a thread pool, until `deadline`.

    Cached results are yielded even after `deadline`, so that a retry always makes progress.
    """
    worker_count, remaining = min(pa.cpu_count(), 8), iter(items)
    pool = ThreadPoolExecutor(worker_count)
    deadline = deadline and max(deadline, time.monotonic() + _MIN_WORK_SECONDS)

    def submit_task(item: Item) -> Future[Result]:
        future = Future[Result]()
        try:
            with RAISE_ON_MISS.set(True):
                future.set_result(task(item))
        except CacheMissError:
            return pool.submit(task, item)
        return future

    try:
        pending = deque(map(submit_task, islice(remaining, worker_count + 1)))
        while pending and _wait_for_future(pending[0], deadline):
            yield pending.popleft().result()
            pending.extend(map(submit_task, islice(remaining, 1)))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@dataclass
class _BackgroundEntry[Result]:
    version: Hashable = None
    future: Future[Result] | None = None
    last_result: Result | None = None
    last_result_expiry: float = 0
    lock: Lock = field(default_factory=Lock)

    def compute_result(self, future: Future[Result], compute: Callable[[], Result]) -> None:
        try:
            self.last_result = result = compute()
            self.last_result_expiry = time.monotonic() + _MAX_STALE_SECONDS
        except Exception as error:
            future.set_exception(error)
        else:
            future.set_result(result)


class BackgroundResultCache[Result]:
    """Up to `max_entries` versioned results, each computed by one background thread at a time."""

    def __init__(self, max_entries: int) -> None:
        self._entries: LRUCache[Hashable, _BackgroundEntry[Result]] = LRUCache(max_entries)
        self._lock = Lock()

    def get_or_compute(
        self, key: Hashable, version: Hashable, compute: Callable[[], Result], deadline: Deadline
    ) -> Result | None:
        """Return `compute()` for `key` at `version`; at `deadline`, a recent result or None."""
        with self._lock:
            entry = self._entries.setdefault(key, _BackgroundEntry())
        while True:
            with entry.lock:
                if entry.future is None or (entry.future.done() and entry.version != version):
                    entry.version, entry.future = version, Future()
                    # A daemon thread that is inside Arrow when Python exits can abort the process.
                    arguments = entry.future, compute
                    Thread(target=entry.compute_result, args=arguments, daemon=False).start()
                future, is_current = entry.future, entry.version == version
            if not _wait_for_future(future, deadline):
                return entry.last_result if time.monotonic() < entry.last_result_expiry else None
            if is_current:
                if future.exception():
                    entry.version = object()  # so that the next request retries
                return future.result()


def _wait_for_future[Result](future: Future[Result], deadline: Deadline) -> bool:
    timeout = None if deadline is None else max(deadline - time.monotonic(), 0)
    return bool(wait([future], timeout).done)
