"""Fake servers with the documented protocols of X and Mastodon, and a collector fixture."""

import errno
import json
import os
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest

from tests.support.fake_servers import (
    BEARER_TOKEN,
    FakeHttpServer,
    FakeJetstreamServer,
    FakeStreamingService,
)
from tocsin.config.settings import load_settings
from tocsin.posts import ReadOptions, parse_json_lines
from tocsin.sources.collector import SOURCE_FACTORIES, PostCollector


class FakeHttpService(FakeStreamingService, FakeHttpServer):
    def __init__(self):
        FakeStreamingService.__init__(self)
        FakeHttpServer.__init__(self)

    def handle_request(self, request, handler):
        self.requests.append(request)
        if request.headers.get("authorization") != f"Bearer {BEARER_TOKEN}":
            handler.reply(401)
        elif self.error_responses:
            status, headers = self.error_responses.pop(0)
            handler.reply(status, headers=headers)
        elif (content := self.route_request(request, handler)) is not None:
            handler.reply(200, json.dumps(content).encode())

    def send_stream(self, handler, messages, gzip=False):
        """Send each of `messages` as two HTTP chunks, and omit the terminating chunk."""
        compressor = zlib.compressobj(wbits=31)
        handler.send_response(200)
        handler.send_header("Transfer-Encoding", "chunked")
        handler.send_header("Content-Encoding", "gzip" if gzip else "identity")
        handler.end_headers()
        for message in map(str.encode, messages):
            data = (
                compressor.compress(message) + compressor.flush(zlib.Z_SYNC_FLUSH)
                if gzip
                else message
            )
            for part in data[: len(data) // 2], data[len(data) // 2 :]:
                handler.wfile.write(b"%x\r\n%s\r\n" % (len(part), part))


class FakeXApi(FakeHttpService):
    name = "x"
    settings_toml = property(
        lambda self: (
            f'[collect.x]\nurl = "{self.url}"\nrules = ["sismo"]\nbackfill = true\n'
            "deletions = true\n"
        )
    )

    def __init__(self):
        super().__init__()
        self.rules = []
        self.compliance = {"tweets": FakeStreamingService(), "users": FakeStreamingService()}
        for stream in self.compliance.values():
            stream.closed = self.closed

    def publish_post(self, text, author="7"):
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        post = {"id": str(10**18 + len(self.message_log)), "text": text, "author_id": author}
        self.publish_message(
            json.dumps({"data": post | {"created_at": now}, "matching_rules": []}) + "\r\n"
        )
        return post["id"]

    def delete_post(self, post):
        event = {"delete": {"tweet": {"id": post, "author_id": "7"}}}
        self.compliance["tweets"].publish_message(json.dumps({"data": event}) + "\r\n")

    def delete_account(self, author):
        event = {"user_delete": {"user": {"id": author}}}
        self.compliance["users"].publish_message(json.dumps({"data": event}) + "\r\n")

    def handle_request(self, request, handler):
        if "compliance" not in request.path:
            super().handle_request(request, handler)
        elif request.query["partition"] == ["3"]:
            self.send_stream(
                handler, self.compliance[request.path.split("/")[2]].stream_messages(request, 1)
            )
        else:
            self.send_stream(handler, iter(lambda: None if self.closed.wait(0.2) else "\r\n", None))

    def route_request(self, request, handler):
        if request.path == "/2/tweets/search/stream":
            minutes = int(request.query.get("backfill_minutes", [0])[0])
            since = minutes and time.time() - 60 * minutes
            return self.send_stream(
                handler, self.stream_messages(request, since, "\r\n"), gzip=True
            )
        change = request.json if request.method == "POST" else {}
        if invalid := [rule for rule in change.get("add", []) if rule["value"].count("(")]:
            return {"errors": [{"title": "UnprocessableEntity", "value": invalid[0]["value"]}]}
        self.rules += [rule | {"id": rule["value"]} for rule in change.get("add", [])]
        deleted_ids = change.get("delete", {}).get("ids", [])
        self.rules = [rule for rule in self.rules if rule["id"] not in deleted_ids]
        return {"data": self.rules} if self.rules else {"meta": {"result_count": 0}}


class FakeMastodonApi(FakeHttpService):
    name = "mastodon"
    settings_toml = property(lambda self: f'[collect.mastodon]\nurl = "{self.url}"\n')

    def __init__(self):
        super().__init__()
        self.statuses, self.streaming, self.has_timeline = [], self, True

    def publish_post(self, text, timestamp=None):
        timestamp = timestamp or time.time()
        status = {
            "id": str((int(timestamp * 1000) << 16) + len(self.statuses)),
            "created_at": datetime.fromtimestamp(timestamp, UTC).isoformat(timespec="milliseconds"),
            "uri": f"{self.url}/statuses/{len(self.statuses)}",
            "content": f"<p>{text}</p>",
            "account": {"id": "7", "acct": "someone", "url": f"{self.url}/@someone"},
        }
        self.statuses.append(status)
        self.publish_message(f"event: update\ndata: {json.dumps(status)}\n\n")
        return status["id"]

    def delete_post(self, post):
        self.publish_message(f"event: delete\ndata: {post}\n\n")

    def route_request(self, request, handler):
        if request.path == "/api/v2/instance":
            return {
                "configuration": {"urls": {"streaming": f"ws://127.0.0.1:{self.streaming.port}"}}
            }
        if request.path == "/api/v1/streaming/public":
            return self.send_stream(handler, self.stream_messages(request, None, ":thump\n"))
        if not self.has_timeline:
            return handler.reply(422)
        newer = [
            status
            for status in self.statuses
            if int(status["id"]) > int(request.query["min_id"][0])
        ]
        return newer[: int(request.query["limit"][0])][::-1]


SERVERS = {
    "bluesky": FakeJetstreamServer,
    "bluesky-v1": lambda: FakeJetstreamServer(version=1),
    "x": FakeXApi,
    "mastodon": FakeMastodonApi,
}


class CollectorHome:
    """A home whose settings point at one server."""

    def __init__(self, directory):
        self.directory = directory

    def configure(self, server, collect="", source=""):
        text = f"[collect]\nflush_seconds = 0.02\n{collect}\n{server.settings_toml}{source}\n"
        (self.directory / "tocsin.toml").write_text(text)
        return load_settings(home=self.directory).collect

    @contextmanager
    def run_collector(self, server, collect="", source=""):
        settings, stop = self.configure(server, collect, source), threading.Event()
        collector = PostCollector(SOURCE_FACTORIES[server.name](settings), self.directory, settings)
        with ThreadPoolExecutor() as executor:
            future = executor.submit(collector.run, stop)
            try:
                yield future
            finally:
                stop.set()
                future.result()

    def read_lines(self, directory="landing"):
        files = sorted((self.directory / directory).rglob("[!.]*.jsonl"))
        return [line for file in files for line in file.read_bytes().splitlines()]

    def read_batch(self, directory="landing"):
        return parse_json_lines(self.read_lines(directory), directory, ReadOptions())

    def read_texts(self, directory="landing"):
        return set(self.read_batch(directory).posts["text"].to_pylist())

    def read_signals(self, kind):
        return [row for row in self.read_batch().signals.to_pylist() if row["kind"] == kind]


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("TOCSIN_X_TOKEN", BEARER_TOKEN)
    monkeypatch.setenv("TOCSIN_MASTODON_TOKEN", BEARER_TOKEN)
    return CollectorHome(tmp_path)


@pytest.fixture(params=SERVERS)
def server(request):
    with SERVERS[request.param]() as server:
        yield server


@pytest.fixture
def full_disk(monkeypatch):
    """A threading.Event. While it is set, `os.fsync` fails with ENOSPC."""
    is_full, fsync = threading.Event(), os.fsync

    def fail_or_sync(descriptor):
        if is_full.is_set():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", fail_or_sync)
    return is_full
