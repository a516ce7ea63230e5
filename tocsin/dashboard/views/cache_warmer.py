"""Warms the caches in the background, with the newest posts and the latest events' briefs."""

import logging
import time
from collections.abc import Hashable, Iterator
from threading import Event

import pyarrow as pa

from tocsin.columnar.conversion import to_string_array
from tocsin.dashboard.context import ViewContext
from tocsin.dashboard.http.request_schemas import PostFilterQuery, StoriesQuery
from tocsin.dashboard.queries.post_filter import may_contain_trigram
from tocsin.dashboard.views import event_detail, event_status, model_status, post_exploration

log = logging.getLogger(__name__)

_MIN_PAUSE_SECONDS, _MAX_PAUSE_SECONDS, _MAX_WARMED_EVENTS = 2, 10, 8
_DUTY_CYCLE = 0.1  # after the first pass, since a stream may need the rest of the CPU


def run_cache_warmer(context: ViewContext, stop_flag: Event) -> None:
    """Warm `context` until `stop_flag` is set. Errors are only logged, as requests report them."""
    warmed: set[Hashable] = set()
    last_error, is_first_pass = "", True
    while not stop_flag.is_set():
        started_at = time.monotonic()
        try:
            for _ in _warm_caches(context, warmed, is_first_pass):
                if stop_flag.is_set():
                    return
        except FileNotFoundError:
            pass  # A compaction removed the file, and the next pass loads its replacement.
        except Exception as error:
            if str(error) != last_error:
                log.warning("Cannot preload the warehouse: %s", error)
            last_error = str(error)
        else:
            if is_first_pass:
                log.info("The latest posts are loaded.")
            last_error, is_first_pass = "", False
        pa.default_memory_pool().release_unused()
        pause_seconds = (time.monotonic() - started_at) / _DUTY_CYCLE
        stop_flag.wait(min(max(_MIN_PAUSE_SECONDS, pause_seconds), _MAX_PAUSE_SECONDS))


def _warm_caches(context: ViewContext, warmed: set[Hashable], is_first: bool) -> Iterator[object]:
    """Yield after each step. `warmed` has the id and status of each event that is done."""
    yield from context.file_cache.preload_newest_files()
    for event in event_status.list_current_events(context)[:_MAX_WARMED_EVENTS]:
        if (event.id, event.status) not in warmed:
            warmed.add((event.id, event.status))
            for name in event_detail.BRIEF_PART_BUILDERS:
                yield event_detail.get_brief_part(context, event, name, deadline=None)
    if is_first:
        yield post_exploration.get_post_aggregates(context, PostFilterQuery())
        # Loads or compiles the Numba kernel.
        yield may_contain_trigram(pa.chunked_array([to_string_array(["compile"])]), b"jit")
        while post_exploration.get_top_stories(context, StoriesQuery())["retry"]:
            yield None
        yield model_status.get_model_status(context, deadline=None)
