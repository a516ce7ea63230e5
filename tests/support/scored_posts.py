"""Posts with synthetic scores, so that the detectors are tested in isolation from the filter."""

import hashlib
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa

from tocsin.detection.event_detector import EventDetector
from tocsin.detection.input_rows import build_input_rows
from tocsin.filtering.post_classifier import SCORES_SCHEMA
from tocsin.posts import POSTS_SCHEMA

START_TIME = datetime(2021, 5, 4, tzinfo=UTC)
SCORED_POSTS_SCHEMA = pa.schema([*POSTS_SCHEMA, *SCORES_SCHEMA])


def offset_to_datetime(seconds):
    return START_TIME + timedelta(seconds=float(seconds))


def datetime_to_offset(time):
    return (time - START_TIME).total_seconds()


def make_firsthand_posts(times, **fields):
    """Return a first-hand post by a new author at each of `times`. `fields` override columns."""
    posts = []
    for index, time in enumerate(times):
        key = hashlib.md5(repr((index, float(time), fields)).encode()).hexdigest()
        identity = {
            "post_key": key,
            "id": key,
            "author": key,
            "created_at": offset_to_datetime(time),
        }
        scores = {"topic": "earthquake", "related": 1, "informative": 0.9, "firsthand": 0.95}
        posts.append(identity | scores | {"text": "earthquake!", "is_repost": False} | fields)
    return posts


def make_unrelated_posts(times):
    return make_firsthand_posts(
        times, text="hello", topic=None, related=0, informative=0, firsthand=0
    )


def sample_poisson_times(per_minute, start, stop, seed=0):
    rng = np.random.default_rng(seed)
    return np.sort(rng.uniform(start, stop, rng.poisson(per_minute * (stop - start) / 60)))


def make_burst_times(start, post_count=150):
    """Return `post_count` times from `start`, with gaps that grow from 1 s to 15 s."""
    return start + np.cumsum(np.geomspace(1, 15, post_count)) - 1


def make_scored_table(posts):
    return pa.Table.from_pylist(
        sorted(posts, key=lambda p: (p["created_at"], p["id"])), SCORED_POSTS_SCHEMA
    )


def make_input_rows(posts, detector="sequential"):
    return build_input_rows(make_scored_table(posts), detector)


def detect_in_batches(tables, detection):
    """Process each of `tables` with a detector that is restored from the previous snapshot."""
    state, events, scores = None, {}, []
    for table in [*tables, None]:
        detector = EventDetector(None, detection, state)
        if table is None:
            result = detector.flush_scores()
        else:
            rows = build_input_rows(table, detection.detector, detection.weak_topics)
            result = detector.process_batch(rows)
        events |= {event.id: event for event in result.events}
        scores += result.scores.to_pylist()
        state = detector.serialize_state()
    return list(events.values()), scores


def make_heartbeats(start, stop):
    return [offset_to_datetime(time) for time in range(int(start), int(stop) + 1, 10)]
