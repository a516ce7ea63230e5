import pyarrow as pa
import pytest

from tests.support.fake_servers import FakeHttpServer, wait_until
from tocsin.posts import SIGNALS_SCHEMA, ReadOptions, parse_json_lines
from tocsin.sources.spool_purge import purge_deleted_posts

pytestmark = pytest.mark.parametrize("server", ["bluesky"], indirect=True)


@pytest.fixture
def flume():
    with FakeHttpServer() as server:
        yield server


def list_accepted_texts(flume):
    lines = [
        event["body"].encode() for request in flume.accepted_requests for event in request.json
    ]
    return parse_json_lines(lines, "flume", ReadOptions()).posts["text"].to_pylist()


def test_posts_are_spooled_while_the_channel_is_full_and_sent_in_order(home, server, flume):
    flume.status, texts = 503, [f"señal {number}" for number in range(250)]
    with home.run_collector(server, collect=f'flume = "{flume.url}"'):
        wait_until(lambda: server.connections)
        for text in texts:
            server.publish_post(text)
        wait_until(lambda: flume.requests and home.read_texts("spool") == set(texts))
        flume.status = 200
        wait_until(lambda: len(list_accepted_texts(flume)) == 250)
    assert list_accepted_texts(flume) == texts
    assert max(len(request.json) for request in flume.requests) <= 100
    assert not home.read_lines("spool") + home.read_lines("landing")


def test_next_run_sends_the_remaining_spool_files(home, server):
    with FakeHttpServer() as stopped_flume:
        setting = f'flume = "{stopped_flume.url}"'
    with home.run_collector(server, collect=setting):
        wait_until(lambda: server.connections)
        server.publish_post("spooled")
        wait_until(lambda: home.read_texts("spool"))
    server.message_log.clear()
    with FakeHttpServer(stopped_flume.port) as flume, home.run_collector(server, collect=setting):
        assert wait_until(lambda: list_accepted_texts(flume)) == ["spooled"]


def test_purge_removes_deleted_text_from_the_spool(home, server, flume):
    flume.status = 503
    with home.run_collector(server, collect=f'flume = "{flume.url}"'):
        wait_until(lambda: server.connections)
        post_id = server.publish_post("deleted text one")
        server.delete_post(server.publish_post("deleted text two"))
        server.publish_post("deleted text three", "did:plc:leaving")
        server.delete_account("did:plc:leaving")
        server.publish_post("kept")
        wait_until(lambda: "kept" in home.read_texts("spool"))
    tombstone = {"kind": "delete_post", "platform": "bluesky", "target": post_id}
    assert (
        purge_deleted_posts(home.directory, pa.Table.from_pylist([tombstone], SIGNALS_SCHEMA)) == 3
    )
    assert home.read_texts("spool") == {"kept"}
    assert b"deleted text" not in b"".join(home.read_lines("spool"))
    assert {"delete_post", "delete_author"} < set(
        home.read_batch("spool").signals["kind"].to_pylist()
    )
