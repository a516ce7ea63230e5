"""Authenticates users by a session cookie, HTTP Basic, or the header of a trusted proxy."""

import hashlib
import secrets
from base64 import b64decode
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from cachetools import TTLCache
from starlette.exceptions import HTTPException
from starlette.requests import Request

from tocsin.config.secrets import resolve_secret
from tocsin.config.settings import DashboardSettings
from tocsin.errors import UsageError
from tocsin.timestamps import SECONDS_PER_DAY, SECONDS_PER_HOUR

SESSION_COOKIE, BROWSER_COOKIE = "tocsin_session", "tocsin_browser"
SESSION_TTL_SECONDS, BROWSER_TTL_SECONDS = 12 * SECONDS_PER_HOUR, 90 * SECONDS_PER_DAY
_MIN_PASSWORD_LENGTH, _MAX_FAILURES, _LOCKOUT_SECONDS = 12, 10, 60


class Authenticator:
    """Keeps sessions in memory. Not thread-safe: only the server's event loop may use it.

    Raises UsageError if `users` or `proxies` in `settings` is invalid.
    """

    def __init__(self, settings: DashboardSettings) -> None:
        self._user_header = settings.user_header
        self._proxies = list(map(_parse_proxy_network, settings.proxies))
        self._digests = {user: _load_digest(user, value) for user, value in settings.users.items()}
        self.allows_anonymous = not (self._digests or self._proxies)
        self._sessions: TTLCache[str, str] = TTLCache(10_000, SESSION_TTL_SECONDS)
        self._browser_users: TTLCache[str, set[str]] = TTLCache(10_000, BROWSER_TTL_SECONDS)
        self._failure_counts: TTLCache[tuple[str, str], int] = TTLCache(100_000, _LOCKOUT_SECONDS)

    def authenticate_request(self, request: Request) -> str | None:
        """Return the user of `request`, or None if `allows_anonymous`. Else raise HTTPException."""
        if self.allows_anonymous:
            return None
        for get_user in (self._get_proxy_user, self.get_session_user, self._get_basic_auth_user):
            if user := get_user(request):
                return user
        if self._digests:
            raise HTTPException(401, "Sign in first.")
        message = f"Come through a proxy of dashboard.proxies that sets {self._user_header}."
        raise HTTPException(403, message)

    def get_session_user(self, request: Request) -> str | None:
        """Return the user of the session cookie in `request`, if it is valid."""
        return self._sessions.get(request.cookies.get(SESSION_COOKIE, ""))

    def sign_in(self, request: Request, user: str, password: str) -> str:
        """Return a session token for `user`. Raises HTTPException if `password` is rejected."""
        self._verify_password(request, user, password)
        self._sessions[token := secrets.token_urlsafe(32)] = user
        return token

    def issue_browser_token(self, request: Request, user: str) -> str:
        """Return a token that gives the browser of `request` its own failure count for `user`.

        Behind a proxy all clients share one address, so an attacker could lock out all of them.
        """
        users = self._browser_users.pop(request.cookies.get(BROWSER_COOKIE, ""), set())
        self._browser_users[token := secrets.token_urlsafe(32)] = users | {user}
        return token

    def sign_out(self, request: Request) -> None:
        """End the session of `request`."""
        self._sessions.pop(request.cookies.get(SESSION_COOKIE, ""), None)

    def _get_proxy_user(self, request: Request) -> str | None:
        peer = parse_ip_address(_get_peer_address(request))
        values = request.headers.getlist(self._user_header)
        # If the header is repeated, one value came from the proxy's client.
        if peer and any(peer in network for network in self._proxies) and len(values) == 1:
            return values[0].encode("latin-1").decode(errors="replace").strip()
        return None

    def _get_basic_auth_user(self, request: Request) -> str | None:
        scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "basic" and self._digests:
            with suppress(ValueError):
                user, _, password = b64decode(credentials).decode().partition(":")
                self._verify_password(request, user, password)
                return user
        return None

    def _verify_password(self, request: Request, user: str, password: str) -> None:
        token = request.cookies.get(BROWSER_COOKIE, "")
        client = token if user in self._browser_users.get(token, ()) else _get_peer_address(request)
        key = client, _hash_text(user).hex()
        if (failure_count := self._failure_counts.get(key, 0)) >= _MAX_FAILURES:
            headers = {"Retry-After": str(_LOCKOUT_SECONDS)}
            raise HTTPException(429, "Too many wrong passwords. Wait a minute.", headers)
        if not secrets.compare_digest(_hash_text(password), self._digests.get(user, bytes(32))):
            self._failure_counts[key] = failure_count + 1
            raise HTTPException(401, "The name or the password is wrong.")


def parse_ip_address(text: str) -> IPv4Address | IPv6Address | None:
    """Return `text` as an IP address, unmapped to IPv4 if possible, or None if it is invalid."""
    try:
        address = ip_address(text)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def _get_peer_address(request: Request) -> str:
    return request.client.host if request.client else ""


def _parse_proxy_network(text: str) -> IPv4Network | IPv6Network:
    try:
        network = ip_network(text)
    except ValueError as error:
        raise UsageError(f'dashboard.proxies: {error}. Use "10.0.0.5" or "10.0.0.0/28".') from error
    if not network.prefixlen:
        raise UsageError(f"dashboard.proxies: {text} matches every address. Use the proxy's own.")
    return network


def _load_digest(user: str, password_setting: str) -> bytes:
    if not user.strip() or ":" in user:
        raise UsageError(f'dashboard.users: the name "{user}" must not be blank or have a colon.')
    key = f"dashboard.users.{user}"
    if len(password := resolve_secret(password_setting, key)) < _MIN_PASSWORD_LENGTH:
        raise UsageError(f"{key}: a password needs at least {_MIN_PASSWORD_LENGTH} characters.")
    return _hash_text(password)


def _hash_text(text: str) -> bytes:
    """Digests have a fixed length, so comparing them does not leak the length of a password."""
    return hashlib.sha256(text.encode()).digest()
