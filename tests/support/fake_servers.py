"""Fake servers on loopback: an HTTP server that records requests, and streaming services."""

import json
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from websockets import ConnectionClosed
from websockets.sync.server import serve

WEBHOOK_SECRET = "whsec_dGhlIHNlY3JldCBvZiB0aGUgdGVzdHM="
BEARER_TOKEN = "token-of-the-tests"


def wait_until(condition, timeout_seconds=60):
    """Poll `condition()` until it is truthy, and return it. Fails after `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out after {timeout_seconds} s"
        time.sleep(0.02)
    return result


@dataclass
class RecordedRequest:
    method: str
    path: str
    query: dict
    headers: dict  # names in lower case
    body: bytes
    timestamp: float
    status: int | None = None

    @classmethod
    def from_http(cls, method, target, headers, body=b""):
        url, headers = urlsplit(target), {name.lower(): value for name, value in headers}
        return cls(method, url.path, parse_qs(url.query), headers, body, time.time())

    @property
    def json(self):
        return json.loads(self.body)


class FakeHttpServer:
    """Records each request, and responds with `status` and `headers`. Hangs if `status` is None."""

    def __init__(self, port=0):
        self.requests, self.status, self.headers = [], 200, {}
        self.closed = threading.Event()
        server = self

        class FakeRequestHandler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_GET(self):
                self.close_connection = True
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                with suppress(ConnectionError):
                    request = RecordedRequest.from_http(
                        self.command, self.path, self.headers.items(), body
                    )
                    server.handle_request(request, self)

            def do_POST(self):
                self.do_GET()

            def reply(self, status, content=b"", headers=None):
                self.send_response(status)
                for name, value in {"Content-Length": len(content), **(headers or {})}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(content)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", port), FakeRequestHandler)
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}"

    @property
    def accepted_requests(self):
        return [request for request in self.requests if request.status == 200]

    @property
    def settings_toml(self):
        """Settings that send alerts here, without notices."""
        receiver = (
            f'name = "hook"\nwebhook = "{self.url}"\nsecret = "{WEBHOOK_SECRET}"\nnotices = false'
        )
        return f"[[receivers]]\n{receiver}\n"

    def handle_request(self, request, handler):
        request.status, headers = self.status, self.headers
        self.requests.append(request)
        if request.status is None:
            self.closed.wait()
        else:
            handler.reply(request.status, headers=headers)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closed.set()
        self._server.shutdown()
        self._server.server_close()


class FakeStreamingService:
    """The base of the fake services: a message log, and fault injection for connections."""

    def __init__(self):
        self.message_log = []  # (timestamp, message)
        self.connections = []  # the requests that opened a stream
        self.error_responses = []  # (status, headers), each returned once
        self.stall_new_connections = False  # whether new connections send nothing
        self._connection_faults = []

    def publish_message(self, message, timestamp=None):
        self.message_log.append((timestamp or time.time(), message))

    def drop_connections(self):
        """Close the open connections."""
        self._inject_fault("drop")

    def stall_connections(self):
        """Stop sending on the open connections, without closing them."""
        self._inject_fault("stall")

    def _inject_fault(self, fault):
        self._connection_faults[:] = [existing or fault for existing in self._connection_faults]

    def stream_messages(self, request, since, keep_alive=None):
        """Yield the logged messages from the Unix time `since`, then new ones or `keep_alive`."""
        index, sent_count = len(self._connection_faults), len(self.message_log)
        self._connection_faults.append("stall" if self.stall_new_connections else None)
        self.connections.append(request)
        yield from (
            message
            for timestamp, message in self.message_log[:sent_count]
            if since and timestamp >= since
        )
        while not self.closed.wait(0.02):
            new_messages = self.message_log[sent_count:]
            if self._connection_faults[index] == "drop":
                return
            if self._connection_faults[index] is None:
                sent_count += len(new_messages)
                yield from [message for _, message in new_messages] or filter(None, [keep_alive])


class FakeJetstreamServer(FakeStreamingService):
    """Bluesky's Jetstream, version 1 or 2."""

    name = "bluesky"

    def __init__(self, version=2):
        super().__init__()
        self.version, self.closed = version, threading.Event()
        self._server = serve(
            self._serve_connection,
            "127.0.0.1",
            0,
            process_request=self._reject_if_scripted,
            subprotocols=["xrpc.v1.json"] if version == 2 else None,
            close_timeout=0.1,
        )
        path = "xrpc/network.bsky.jetstream.subscribeEvents" if version == 2 else "subscribe"
        self.url = f"ws://127.0.0.1:{self._server.socket.getsockname()[1]}/{path}"
        self.settings_toml = f'[collect.bluesky]\nurls = ["{self.url}"]\n'

    def publish_post(self, text, author="did:plc:someone", timestamp=None):
        """Publish a post at the Unix time `timestamp`, by default now, and return its id."""
        key = f"key{len(self.message_log)}"
        record = {
            "$type": "app.bsky.feed.post",
            "text": text,
            "createdAt": _format_iso_time(timestamp),
        }
        self._publish_commit(author, timestamp, operation="create", rkey=key, record=record)
        return f"at://{author}/app.bsky.feed.post/{key}"

    def delete_post(self, post_id):
        author, _, key = post_id.removeprefix("at://").split("/")
        self._publish_commit(author, None, operation="delete", rkey=key)

    def delete_account(self, author):
        account = {"did": author, "active": False, "status": "deleted", "time": _format_iso_time()}
        self._publish_event("account", author, None, {"account": account})

    def _publish_commit(self, author, timestamp, **commit):
        commit |= {"rev": "rev", "collection": "app.bsky.feed.post"}
        self._publish_event(
            "commit", author, timestamp, commit if self.version == 2 else {"commit": commit}
        )

    def _publish_event(self, kind, author, timestamp, fields):
        timestamp = timestamp or time.time()
        if self.version == 2:
            kind = f"network.bsky.jetstream.subscribeEvents#{kind}"
            payload = {
                "$type": kind,
                "seq": len(self.message_log) + 1,
                "did": author,
                "time": _format_iso_time(timestamp),
            }
            frame = {"$type": "message", "payload": payload | fields}
        else:
            frame = {"did": author, "time_us": round(timestamp * 1e6), "kind": kind} | fields
        self.publish_message(json.dumps(frame), timestamp)

    def _reject_if_scripted(self, connection, _):
        if not self.error_responses:
            return None
        status, headers = self.error_responses.pop(0)
        response = connection.respond(status, "")
        response.headers.update(headers)
        return response

    def _serve_connection(self, connection):
        request = RecordedRequest.from_http(
            "GET", connection.request.path, connection.request.headers.items()
        )
        since = int(request.query.get("cursor", [0])[0]) / 1e6
        with suppress(ConnectionClosed):
            for message in self.stream_messages(request, since):
                connection.send(message)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closed.set()
        self._server.shutdown()


def _format_iso_time(timestamp=None):
    return f"{datetime.fromtimestamp(timestamp or time.time(), UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
