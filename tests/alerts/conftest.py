from datetime import UTC, datetime, timedelta

import pytest

from tests.support.fake_servers import FakeHttpServer
from tocsin.detection.event import Event


@pytest.fixture(scope="session")
def make_event():
    """A factory of earthquake events that were detected on 1 March 2026 at noon."""
    noon = datetime(2026, 3, 1, 12, tzinfo=UTC)
    defaults = {
        "id": "quake",
        "topic": "earthquake",
        "started_at": noon - timedelta(seconds=9),
        "alerted_at": noon,
        "last_post_at": noon,
        "posts": 6,
        "authors": 5,
        "observed": 5,
        "expected": 0.1,
        "strength": 1.2,
    }
    return lambda **changes: Event(**defaults | changes)


@pytest.fixture
def webhook_server():
    with FakeHttpServer() as server:
        yield server
