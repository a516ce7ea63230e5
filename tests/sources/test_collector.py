import json
import signal
import subprocess
import sys

import pytest

from tests.support.fake_servers import FakeJetstreamServer, wait_until
from tocsin.cli.main import main
from tocsin.errors import TocsinError

pytestmark = pytest.mark.parametrize("server", ["bluesky"], indirect=True)


@pytest.fixture
def start_process(home, server):
    """A function that starts `tocsin collect` in a subprocess and waits until it connects."""
    processes = []

    def start_and_connect():
        home.configure(server)
        command = [sys.executable, "-m", "tocsin", "collect", "--home", home.directory]
        connection_count = len(server.connections)
        processes.append(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        wait_until(lambda: len(server.connections) > connection_count)
        return processes[-1]

    yield start_and_connect
    for process in processes:
        process.kill()
        process.communicate()


def test_sigterm_stops_the_command_cleanly(home, server, start_process):
    process = start_process()
    server.publish_post("one")
    wait_until(home.read_texts)
    process.send_signal(signal.SIGTERM)
    assert process.wait() == 0
    assert "Z INFO bluesky: connected." in process.stderr.read()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_kill_during_a_write_failure_loses_no_post(home, server, start_process):
    import resource

    process = start_process()
    server.publish_post("stored")
    wait_until((home.directory / "cursors/bluesky.json").exists)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (10, 10))
    # The gap exceeds the overlap, so an advanced cursor would skip the first post.
    server.publish_post("buffered")
    server.publish_post("buffered too", timestamp=server.message_log[-1][0] + 60)
    assert any("Buffering the posts" in line for line in process.stderr)
    process.kill()
    process.wait()
    assert home.read_texts() == {"stored"}
    start_process()
    wait_until(lambda: home.read_texts() == {"stored", "buffered", "buffered too"})


def test_stopping_on_a_full_disk_is_an_error(home, server, full_disk, caplog):
    def collect_post():
        with home.run_collector(server):
            wait_until(lambda: server.connections)
            server.publish_post("buffered")
            wait_until(lambda: "Buffering" in caplog.text)

    full_disk.set()
    with pytest.raises(TocsinError, match="posts still unwritten"):
        collect_post()


def test_second_collector_on_one_home_is_rejected(home, server, capsys):
    with home.run_collector(server):
        wait_until(lambda: server.connections)
        assert main(["collect", "--home", str(home.directory)]) == 1
    assert "another bluesky collector is running" in capsys.readouterr().err


def test_temporary_file_of_a_killed_collector_is_removed(home, server):
    temporary_file = home.directory / "landing" / ".20260101T000000000000-bluesky-0a0a0a0a.jsonl"
    temporary_file.parent.mkdir()
    temporary_file.write_text("half a post")
    with home.run_collector(server):
        wait_until(lambda: server.connections)
    assert not temporary_file.exists()


@pytest.mark.parametrize(
    ("content", "message"), [('{"format": 2}', "newer tocsin"), ("", "Delete it to start")]
)
def test_unreadable_cursor_file_is_an_error(home, server, capsys, content, message):
    home.configure(server)
    (home.directory / "cursors").mkdir()
    (home.directory / "cursors/bluesky.json").write_text(content)
    assert main(["collect", "--home", str(home.directory)]) == 1
    assert message in capsys.readouterr().err


def test_failover_to_the_next_server_keeps_the_cursor(home, server):
    with FakeJetstreamServer(version=1) as second_server:
        server.settings_toml = (
            f"[collect.bluesky]\nurls = {json.dumps([server.url, second_server.url])}\n"
        )
        with home.run_collector(server):
            wait_until(lambda: server.connections)
            server.publish_post("east")
            wait_until(home.read_texts)
            second_server.publish_post("west")
            server.publish_message('{"$type": "error", "error": "ConsumerTooSlow"}')
            wait_until(lambda: "west" in home.read_texts())
    assert server.connections[0].query["kinds"] == ["commit", "account"]
    assert second_server.connections[0].query["wantedCollections"] == ["app.bsky.feed.post"]
