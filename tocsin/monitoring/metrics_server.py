"""Prometheus metrics, and the HTTP server for `/metrics` and `/health`."""

import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from http.server import ThreadingHTTPServer
from threading import Thread

import msgspec
from prometheus_client import CollectorRegistry, Counter, Gauge, MetricsHandler

from tocsin.errors import TocsinError


class StreamMetrics:
    """The Prometheus counters and gauges of one stream."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        gauge = partial(Gauge, namespace="tocsin", registry=registry)
        self.post_counter = Counter("tocsin_posts", "Posts processed.", registry=registry)
        self.reject_counter = Counter("tocsin_rejects", "Unreadable records.", registry=registry)
        self.lag_seconds = gauge("lag_seconds", "From arrival to the end of the last batch.")
        self.last_post_time = gauge("last_post_timestamp_seconds", "Time of the newest post.")
        self.progress_time = gauge("progress_timestamp_seconds", "Time of the latest progress.")
        self.source_time = gauge("source_timestamp_seconds", "Latest heartbeat time.", ["source"])
        self.outbox_depth = gauge("outbox_depth", "Alerts that await delivery.", ["receiver"])
        self.disk_free_bytes = gauge("disk_free_bytes", "Free space in the home directory.")


@contextmanager
def serve_metrics(
    host: str, port: int, metrics: StreamMetrics, get_health: Callable[[], tuple[bool, list[str]]]
) -> Iterator[int]:
    """Serve `metrics` and `get_health` on `host`:`port`. Yield the port, or raise TocsinError."""

    class MonitoringRequestHandler(MetricsHandler):
        registry = metrics.registry
        timeout = 10

        def do_GET(self) -> None:  # noqa: N802
            path = self.path.partition("?")[0]
            if path == "/metrics":
                super().do_GET()
            elif path == "/health":
                healthy, problems = get_health()
                self.send_response(200 if healthy else 503)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(msgspec.json.encode({"healthy": healthy, "problems": problems}))
            else:
                self.send_error(404, "Try /metrics or /health")

    class MonitoringHttpServer(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    try:
        server = MonitoringHttpServer((host, port), MonitoringRequestHandler)
    except OSError as error:
        raise TocsinError(f"{host}:{port}: {error.strerror}. Change [monitoring].") from error
    with server:
        Thread(target=server.serve_forever, args=(0.1,), name="metrics", daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
