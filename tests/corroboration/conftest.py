import pytest

from tests.support.official_reports import FakeFeedServer
from tocsin.corroboration.feed_fetcher import read_report_feed
from tocsin.posts import ReadOptions


@pytest.fixture
def read_reports(tmp_path):
    """A function that writes `content` to a file and returns its reports."""

    def write_and_read(content, **options):
        path = tmp_path / "feed"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_report_feed(str(path), ReadOptions(**options))

    return write_and_read


@pytest.fixture
def feed_server():
    with FakeFeedServer() as server:
        yield server
