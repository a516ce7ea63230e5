"""Checks that the listening address is safe, binds it, and runs the dashboard."""

import logging
import os
import socket
import ssl
from pathlib import Path
from threading import Event, Thread

import uvicorn
from starlette.types import ASGIApp

from tocsin.config.settings import DashboardSettings, Settings
from tocsin.dashboard.app import ApiRouter
from tocsin.dashboard.context import ViewContext
from tocsin.dashboard.http.authentication import Authenticator, parse_ip_address
from tocsin.dashboard.views.cache_warmer import run_cache_warmer
from tocsin.errors import TocsinError, UsageError
from tocsin.filtering.classifier_loader import load_classifier

log = logging.getLogger(__name__)

_MAX_CONNECTIONS, _SHUTDOWN_TIMEOUT_SECONDS = 1000, 3
_WILDCARD_TO_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}


class DashboardServer:
    """Listens at `url` from its construction, and serves `home` until `stop_flag` is set.

    Raises UsageError if `settings` are invalid or unsafe, and TocsinError if it cannot listen.
    """

    def __init__(self, home: Path, settings: Settings, stop_flag: Event) -> None:
        dashboard, authenticator = settings.dashboard, Authenticator(settings.dashboard)
        family, address = _resolve_address(dashboard, authenticator)
        self._context, self._stop_flag = ViewContext(home, settings), stop_flag
        app = ApiRouter(self._context, authenticator, stop_flag).create_app()
        self._server = uvicorn.Server(_build_uvicorn_config(dashboard, app))
        try:
            self._socket = socket.create_server(address, family=family, backlog=_MAX_CONNECTIONS)
        except OSError as error:
            raise TocsinError(
                f"cannot listen on {dashboard.host}:{dashboard.port}: "
                f"{os.strerror(error.errno or 0)}. Choose another address with --port or --host."
            ) from error
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # Loading both now reports corruption at startup, and speeds up the first request.
        topics = load_classifier(self._context.get_current_model()).topics
        events = self._context.warehouse.events()
        log.info("Serving %d events and %d topics. Press Ctrl-C to stop.", len(events), len(topics))
        host, port = self._socket.getsockname()[:2]
        host = _WILDCARD_TO_LOOPBACK.get(host, f"[{host}]" if ":" in host else host)
        self.url = f"{'https' if dashboard.certificate else 'http'}://{host}:{port}/"

    def serve_until_stopped(self) -> None:
        """Run the HTTP server and the cache warmer until `stop_flag` is set."""
        # Outside the main thread, uvicorn leaves signal handling to the caller.
        server = Thread(target=self._run_uvicorn)
        warmer = Thread(target=run_cache_warmer, args=(self._context, self._stop_flag))
        server.start()
        warmer.start()
        self._stop_flag.wait()
        self._server.should_exit = True
        server.join()
        warmer.join()

    def _run_uvicorn(self) -> None:
        try:
            self._server.run([self._socket])
        finally:
            self._stop_flag.set()


def _resolve_address(
    settings: DashboardSettings, authenticator: Authenticator
) -> tuple[socket.AddressFamily, tuple[str, int]]:
    """Resolve `settings.host` once, so that the checked address is the one that is bound."""
    try:
        family, *_, address = socket.getaddrinfo(settings.host, None, type=socket.SOCK_STREAM)[0]
    except (OSError, UnicodeError) as error:
        raise UsageError(f'cannot resolve the host "{settings.host}". Check --host.') from error
    ip_address = parse_ip_address(str(address[0]))
    if not (ip_address and ip_address.is_loopback):
        if authenticator.allows_anonymous:
            raise UsageError(
                f"host {settings.host} would allow unauthenticated remote reads and writes. "
                "Set users or proxies under [dashboard] in tocsin.toml, or use 127.0.0.1."
            )
        if settings.users and not settings.certificate:
            log.warning("Without dashboard.certificate or a TLS proxy, passwords are unencrypted.")
    return family, (str(address[0]), settings.port)


def _build_uvicorn_config(settings: DashboardSettings, app: ASGIApp) -> uvicorn.Config:
    if settings.private_key and not settings.certificate:
        raise UsageError("dashboard.private_key requires dashboard.certificate.")
    config = uvicorn.Config(
        app,
        http="h11",  # limits the size of the request head
        loop="asyncio",
        ws="none",
        lifespan="off",
        interface="asgi3",
        proxy_headers=False,  # a proxy is identified by its peer address, not by its headers
        server_header=False,
        access_log=False,  # URLs contain search terms
        log_config=None,
        limit_concurrency=_MAX_CONNECTIONS,
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
        ssl_certfile=settings.certificate,
        ssl_keyfile=settings.private_key,
    )
    try:
        config.load()
    except (OSError, ssl.SSLError) as error:
        message = "dashboard.certificate and private_key must be matching PEM files"
        raise UsageError(f"{message}: {error.strerror}.") from error
    return config
