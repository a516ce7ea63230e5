"""The behavior that is specific to each service."""

import time

import pytest

from tests.support.fake_servers import wait_until
from tocsin.cli.main import main
from tocsin.http_client import RemoteError
from tocsin.sources.collector import SOURCE_FACTORIES, save_cursors


def for_servers(*names):
    return pytest.mark.parametrize("server", names, indirect=True)


def run_collect_command(home, server):
    home.configure(server)
    return main(["collect", server.name, "--home", str(home.directory)])


@for_servers("bluesky", "bluesky-v1", "x")
def test_account_deletion_targets_the_stored_author(home, server):
    author = "42" if server.name == "x" else "did:plc:leaving"
    with home.run_collector(server):
        wait_until(lambda: server.connections)
        server.publish_post("goodbye", author)
        server.delete_account(author)
        wait_until(lambda: home.read_texts() and home.read_signals("delete_author"))
    post, deletion = home.read_batch().posts.to_pylist()[0], home.read_signals("delete_author")[0]
    assert (deletion["platform"], deletion["target"]) == (post["platform"], post["author"])


@for_servers("bluesky", "bluesky-v1")
def test_heartbeats_resume_only_after_catching_up(home, server):
    save_cursors(
        home.directory / "cursors/bluesky.json", {"bluesky": f"{time.time() - 600:.0f}000000"}
    )
    server.publish_post("in the gap", timestamp=time.time() - 300)
    with home.run_collector(server):
        wait_until(home.read_texts)
        assert not home.read_signals("heartbeat")
        server.publish_post("live")
        wait_until(lambda: home.read_signals("heartbeat"))


@for_servers("bluesky", "mastodon")
def test_collector_reconnects_after_429_and_503(home, server):
    server.error_responses += [(429, {}), (503, {})]
    with home.run_collector(server):
        wait_until(lambda: server.connections)
        server.publish_post("at last")
        wait_until(home.read_texts)


@for_servers("x", "mastodon")
def test_invalid_token_ends_the_command_and_is_not_logged(home, server, monkeypatch, capsys):
    monkeypatch.setenv(f"TOCSIN_{server.name.upper()}_TOKEN", "mistyped")
    assert run_collect_command(home, server) == 1
    error = capsys.readouterr().err
    assert "HTTP 401 Unauthorized. Check the URL, the token" in error
    assert "mistyped" not in error


@for_servers("x", "mastodon")
def test_missing_token_error_names_the_variable(home, server, monkeypatch, capsys):
    monkeypatch.delenv(variable := f"TOCSIN_{server.name.upper()}_TOKEN")
    assert run_collect_command(home, server) == 2
    assert variable in capsys.readouterr().err


@for_servers("x")
@pytest.mark.parametrize(
    ("status", "expected_delays"),
    [(None, [0.25, 0.5, 0.75, 16]), (503, [5, 10, 20, 320]), (429, [60, 120, 240, 960])],
)
def test_x_backoff_follows_the_documented_schedules(home, server, status, expected_delays):
    source = SOURCE_FACTORIES["x"](home.configure(server))[0]
    assert [
        source.compute_backoff_seconds(RemoteError("", status), attempt)
        for attempt in (1, 2, 3, 5000)
    ] == expected_delays


@for_servers("x")
def test_x_rules_are_synced_and_untagged_rules_are_kept(home, server):
    server.rules = [{"id": "1", "value": "old", "tag": "tocsin"}, {"id": "2", "value": "theirs"}]
    with home.run_collector(server):
        wait_until(lambda: server.connections)
    assert [rule["value"] for rule in server.rules] == ["theirs", "sismo"]


@for_servers("x")
@pytest.mark.parametrize(("rules", "message"), [("[]", "no rules"), ('["(sismo"]', "(sismo")])
def test_x_missing_or_invalid_rules_are_a_usage_error(home, server, capsys, rules, message):
    settings = f'[collect.x]\nurl = "{server.url}"\nrules = {rules}'
    (home.directory / "tocsin.toml").write_text(settings)
    assert main(["collect", "x", "--home", str(home.directory)]) == 2
    assert message in capsys.readouterr().err


@for_servers("x")
def test_x_in_stream_error_causes_a_reconnect(home, server, caplog):
    with home.run_collector(server):
        wait_until(lambda: server.connections)
        server.publish_message('{"errors": [{"title": "operational-disconnect"}]}\r\n')
        wait_until(lambda: len(server.connections) > 1)
    assert "operational-disconnect" in caplog.text
    assert len(home.read_batch().rejects) == 0


@for_servers("x")
def test_oversized_line_aborts_the_connection(home, server, caplog):
    with home.run_collector(server):
        wait_until(lambda: server.connections)
        server.publish_message("a" * 3_000_000)
        wait_until(lambda: "a line is longer than 1,048,576 bytes" in caplog.text)


@for_servers("mastodon")
def test_mastodon_uses_the_advertised_streaming_host(home, server):
    with type(server)() as server.streaming, home.run_collector(server):
        wait_until(lambda: server.streaming.connections)
    assert not server.connections


@for_servers("mastodon")
def test_mastodon_fetches_only_the_last_hour_of_a_long_gap(home, server):
    old_post_id = server.publish_post("stored", timestamp=time.time() - 200_000)
    save_cursors(home.directory / "cursors/mastodon.json", {"mastodon": old_post_id})
    server.publish_post("stale", timestamp=time.time() - 7200)
    server.publish_post("recent", timestamp=time.time() - 600)
    with home.run_collector(server):
        wait_until(home.read_texts)
    assert home.read_texts() == {"recent"}


@for_servers("mastodon")
def test_mastodon_streams_even_if_the_timeline_is_unavailable(home, server, caplog):
    save_cursors(
        home.directory / "cursors/mastodon.json", {"mastodon": server.publish_post("stored")}
    )
    server.has_timeline = False
    with home.run_collector(server):
        wait_until(lambda: server.connections)
        server.publish_post("live")
        wait_until(home.read_texts)
    assert "cannot fetch the missed posts" in caplog.text
