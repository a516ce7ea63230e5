"""An ordered `map` over a thread pool. The Numba kernels and Arrow release the GIL."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import pyarrow as pa

DEFAULT_THREAD_COUNT = 4  # A single reader cannot saturate more.
_MAX_THREAD_COUNT = 8
# Maps a task over files: in threads, or on the executors so that posts never reach the driver.
type ParallelMap = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]


def map_in_threads[Item, Result](
    task: Callable[[Item], Result], items: Iterable[Item], thread_count: int = DEFAULT_THREAD_COUNT
) -> Iterator[Result]:
    """Yield the results of `map(task, items)` in order, and raise its errors at the same index.

    It reads one item ahead for each thread. A `thread_count` of 1 runs the tasks sequentially, and
    0 runs them in the calling thread without reading ahead.
    """
    if not thread_count or pa.cpu_count() == 1:
        yield from map(task, items)
        return
    pending: deque[Future[Result]] = deque()
    thread_count = min(thread_count, pa.cpu_count())
    with ThreadPoolExecutor(thread_count) as pool:
        for future in _submit_tasks(pool, task, items):
            pending.append(future)
            if len(pending) > thread_count:
                yield pending.popleft().result()
        yield from map(Future.result, pending)


def map_to_list(task: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """Return `task` of each of `items`, computed in threads: the local `ParallelMap`."""
    if len(items) < 2:
        return list(map(task, items))
    with ThreadPoolExecutor(min(pa.cpu_count(), _MAX_THREAD_COUNT)) as pool:
        return list(pool.map(task, items))  # An error or an interrupt cancels the queued tasks.


def _submit_tasks[Item, Result](
    pool: ThreadPoolExecutor, task: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Future[Result]]:
    try:
        yield from (pool.submit(task, item) for item in items)
    except Exception as error:  # Raised by `items`: report it after the earlier results.
        failed: Future[Result] = Future()
        failed.set_exception(error)
        yield failed
