"""Blocks cross-site reads and writes, DNS rebinding and framing."""

import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tocsin.config.settings import DashboardSettings
from tocsin.dashboard.http.authentication import parse_ip_address
from tocsin.errors import UsageError

_MAX_URL_BYTES = 8192
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::[0-9]{1,5})?")
_TILE_URL = re.compile(r"(https?://(?:\{s\}\.)?(?:[A-Za-z0-9.-]+|\[[0-9a-f:]+\])(?::[0-9]+)?)/\S+")
_UNKNOWN_HOST = "This is not a name of the server. Add it to dashboard.names in tocsin.toml."


class SecurityMiddleware:
    """Checks each request to `app`, and adds security headers to each response.

    Raises UsageError if `names` or `tiles` in `settings` is invalid.
    """

    def __init__(self, app: ASGIApp, settings: DashboardSettings) -> None:
        self._app = app
        self._host_names = {"localhost", *map(_normalize_host_name, settings.names)}
        self._headers = {
            "Content-Security-Policy": "default-src 'self'; object-src 'none'; base-uri 'none'; "
            "form-action 'self'; frame-ancestors 'none'; "
            f"img-src 'self' data: blob: {_parse_tile_origin(settings.tiles)}".strip(),
            "Cross-Origin-Opener-Policy": "same-origin",
            "Cross-Origin-Resource-Policy": "same-origin",
            "Referrer-Policy": "strict-origin",  # URLs contain search terms
            "X-Content-Type-Options": "nosniff",
            "X-Frame-Options": "DENY",
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(self._headers)
                headers.setdefault("Cache-Control", "no-store")
            await send(message)

        rejection = self._find_rejection(scope)
        app = JSONResponse({"error": rejection[1]}, rejection[0]) if rejection else self._app
        await app(scope, receive, send_with_headers)

    def _find_rejection(self, scope: Scope) -> tuple[int, str] | None:
        headers = Headers(scope=scope)
        if len(scope["path"]) + len(scope["query_string"]) > _MAX_URL_BYTES:
            return 414, f"A URL has at most {_MAX_URL_BYTES:,} bytes."
        # DNS rebinding needs a host name, so any IP address is safe.
        match = _HOST.fullmatch(headers.get("host", "").lower())
        host = (match[1] or match[2]).rstrip(".") if match else ""
        if not (host in self._host_names or parse_ip_address(host)):
            return 421, _UNKNOWN_HOST
        # Navigation to the page is exempt, since shared links are opened from other sites.
        target = scope["method"], scope["path"], headers.get("sec-fetch-dest")
        if _is_cross_origin(headers) and target != ("GET", "/", "document"):
            return 403, "Another site may not use the dashboard. Open it at its own address."
        return None


def _is_cross_origin(headers: Headers) -> bool:
    """Browsers send Sec-Fetch-Site over HTTPS and to loopback, and Origin with every write."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = headers.get("origin")
    return origin is not None and origin.lower().partition("://")[2] != headers["host"].lower()


def _normalize_host_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]+", name):
        raise UsageError(f'dashboard.names: "{name}" is not a host name. Omit scheme and port.')
    return name.lower().rstrip(".")


def _parse_tile_origin(url: str | None) -> str:
    if url is None:
        return ""
    if not (match := _TILE_URL.fullmatch(url)) or "{z}" not in url or "{x}" not in url:
        raise UsageError('dashboard.tiles must have the form "https://HOST/{z}/{x}/{y}.png".')
    return match[1].replace("{s}", "*")
