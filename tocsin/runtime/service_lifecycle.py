"""Timestamped logging and graceful shutdown for long-running commands."""

import logging
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from threading import Event, Thread


@contextmanager
def run_as_service() -> Iterator[Event]:
    """Add UTC timestamps to the log, and yield an event that SIGTERM and SIGINT set."""
    formatter = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ")
    formatter.converter = time.gmtime
    for handler in logging.getLogger().handlers:
        handler.setFormatter(formatter)
    stop = Event()
    # A signal handler runs in the main thread, which may already hold the event's lock.
    with handle_stop_signals(lambda: Thread(target=stop.set).start()):
        yield stop


@contextmanager
def handle_stop_signals(handler: Callable[[], None]) -> Iterator[None]:
    """Replace the handlers of SIGTERM and SIGINT with `handler` for the duration of the block."""
    with ExitStack() as stack:
        for signum in (signal.SIGTERM, signal.SIGINT):
            previous_handler = signal.signal(signum, lambda *_: handler())
            stack.callback(signal.signal, signum, previous_handler)
        yield
