"""The contract of every source, checked through the collector and the reader."""

import time

from tests.support.fake_servers import BEARER_TOKEN, wait_until


def test_post_is_written_with_arrival_time_and_heartbeat(home, server):
    with home.run_collector(server):
        wait_until(lambda: server.connections)
        post = server.publish_post("地震だ! ¡Está temblando! 🫨")
        wait_until(lambda: home.read_texts() and home.read_signals("heartbeat"))
    [row] = home.read_batch().posts.to_pylist()
    assert (row["id"], row["text"]) == (post, "地震だ! ¡Está temblando! 🫨")
    assert row["created_at"] <= row["received_at"]
    assert {heartbeat["source"] for heartbeat in home.read_signals("heartbeat")} == {server.name}
    assert len(home.read_batch().rejects) == 0


def test_dropped_connection_loses_no_post(home, server):
    with home.run_collector(server):
        wait_until(lambda: server.connections)
        server.publish_post("before")
        wait_until(home.read_texts)
        server.drop_connections()
        server.publish_post("during")
        wait_until(lambda: len(server.connections) > 1)
        server.publish_post("after")
        wait_until(lambda: len(home.read_texts()) == 3)
    assert home.read_texts() == {"before", "during", "after"}


def test_stalled_connection_is_replaced_and_loses_no_post(home, server, caplog):
    with home.run_collector(server, source="timeout_seconds = 1"):
        wait_until(lambda: server.connections)
        server.publish_post("before")
        wait_until(home.read_texts)
        server.stall_connections()
        server.publish_post("during stall")
        wait_until(lambda: "during stall" in home.read_texts())
    assert "no answer in time" in caplog.text


def test_stalled_connection_sends_no_heartbeat(home, server):
    server.stall_new_connections = True
    with home.run_collector(server):
        wait_until(lambda: server.connections)
        time.sleep(0.3)
    assert not home.read_lines()


def test_restart_resumes_from_the_cursor(home, server):
    with home.run_collector(server):
        wait_until(lambda: server.connections)
        server.publish_post("first run")
        wait_until(home.read_texts)
    missed = {f"missed {number}" for number in range(90)}
    for text in missed:
        server.publish_post(text)
    with home.run_collector(server):
        wait_until(lambda: missed <= home.read_texts())
    assert home.read_texts() == missed | {"first run"}


def test_retry_after_of_a_429_is_honored(home, server, caplog):
    server.error_responses.append((429, {"Retry-After": "900"}))
    with home.run_collector(server):
        wait_until(lambda: "HTTP 429" in caplog.text)
        time.sleep(0.4)
    assert "Retrying in 900.0 s" in caplog.text
    assert not server.connections


def test_deletion_targets_the_stored_post_id(home, server):
    with home.run_collector(server):
        wait_until(lambda: server.connections)
        server.delete_post(server.publish_post("deleted text"))
        wait_until(lambda: home.read_texts() and home.read_signals("delete_post"))
    post, deletion = home.read_batch().posts.to_pylist()[0], home.read_signals("delete_post")[0]
    assert (deletion["platform"], deletion["target"]) == (post["platform"], post["id"])


def test_full_disk_delays_posts_and_loses_none(home, server, full_disk, caplog, monkeypatch):
    monkeypatch.setattr("tocsin.sources.collector.MAX_QUEUED_RECORDS", 5)
    texts = {f"post {number}" for number in range(40)}
    with home.run_collector(server):
        wait_until(lambda: server.connections)
        full_disk.set()
        for text in texts:
            server.publish_post(text)
        wait_until(lambda: "No space left on device. Buffering" in caplog.text)
        assert not home.read_texts()
        full_disk.clear()
        wait_until(lambda: home.read_texts() == texts)
    assert not list(home.directory.glob("landing/.*"))


def test_invalid_json_is_rejected_and_the_next_post_is_written(home, server):
    framing = {"bluesky": "{}", "x": "{}\r\n", "mastodon": "event: update\ndata: {}\n\n"}
    with home.run_collector(server):
        wait_until(lambda: server.connections)
        server.publish_message(framing[server.name].format('{"cut": "of'))
        server.publish_post("valid")
        wait_until(home.read_texts)
    assert len(home.read_batch().rejects) == 1


def test_token_is_in_no_log_line_url_or_file(home, server, caplog):
    caplog.set_level("DEBUG")
    with home.run_collector(server):
        wait_until(lambda: server.connections)
        server.publish_post("one")
        wait_until(home.read_texts)
        server.drop_connections()
        wait_until(lambda: len(server.connections) > 1)
    stored = b"".join(file.read_bytes() for file in home.directory.rglob("*") if file.is_file())
    assert "Retrying" in caplog.text
    assert (
        BEARER_TOKEN
        not in f"{caplog.text}{stored}{[connection.query for connection in server.connections]}"
    )
