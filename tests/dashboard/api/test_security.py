import io
import socket
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection
from ipaddress import ip_address
from threading import Event
from urllib.parse import urlsplit

import numpy as np
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from hypothesis import given
from hypothesis import strategies as st

from tests.support import official_reports
from tests.support.dashboard_server import (
    DashboardClient,
    run_dashboard_process,
    run_dashboard_thread,
)
from tocsin.config.settings import DashboardSettings, Settings
from tocsin.dashboard.app import ApiRouter
from tocsin.dashboard.context import ViewContext
from tocsin.dashboard.http.authentication import Authenticator
from tocsin.dashboard.http.request_schemas import PostPageQuery
from tocsin.dashboard.server import DashboardServer
from tocsin.errors import TocsinError, UsageError
from tocsin.model_bundle import GENERAL_CNN_FILE, load_model, save_model

PASSWORD = "correct horse battery"
USERS = {"ana": PASSWORD}
POST_REFERENCE = {"post_key": "0" * 32, "created_at": "2024-03-01T12:00:00Z"}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        *(({"host": host}, "Set users or proxies") for host in ("0.0.0.0", "::", "0", "192.0.2.1")),
        ({"users": {"ana": "short"}}, "at least 12 characters"),
        ({"users": {"ana": "env:NO_SUCH_PASSWORD"}}, "set the environment variable"),
        ({"proxies": ("0.0.0.0/0",)}, "matches every address"),
        ({"proxies": ("proxy.example",)}, "dashboard.proxies"),
        ({"names": ("https://desk.example",)}, "not a host name"),
        ({"tiles": "https://a.example; script-src */{z}/{x}/{y}"}, "dashboard.tiles"),
        ({"certificate": "missing.pem"}, "PEM files"),
    ],
)
def test_unsafe_settings_are_rejected_before_the_socket_is_created(
    populated_home, monkeypatch, settings, cause
):
    monkeypatch.setattr(
        socket, "create_server", lambda *_, **__: pytest.fail("the server must not listen")
    )
    with pytest.raises(UsageError, match=cause):
        DashboardServer(
            populated_home.home_path, Settings(dashboard=DashboardSettings(**settings)), Event()
        )


def test_server_binds_loopback_and_reports_a_port_in_use(populated_home, read_only_api):
    url = urlsplit(read_only_api.url)
    assert url.hostname == "127.0.0.1"
    with pytest.raises(TocsinError, match=r"already in use.*--port"):
        DashboardServer(
            populated_home.home_path, Settings(dashboard=DashboardSettings(port=url.port)), Event()
        )


def test_server_rejects_a_model_with_damaged_weights(home, tmp_path):
    shipped = load_model()
    arrays = dict(np.load(shipped.directory / GENERAL_CNN_FILE))
    np.savez(content := io.BytesIO(), **arrays | {"biases": arrays["biases"][:1]})
    model = save_model(tmp_path / "model", shipped, {GENERAL_CNN_FILE: content.getvalue()})
    settings = Settings(model=str(model.directory), dashboard=DashboardSettings(port=0))
    with pytest.raises(TocsinError, match="filter is damaged"):
        DashboardServer(home.home_path, settings, Event())


def test_routes_require_a_session(home):
    home.warehouse.journal.record_announced_events([official_reports.make_earthquake_event()])
    routes = ApiRouter(
        ViewContext(home.home_path, Settings()), Authenticator(DashboardSettings()), Event()
    ).build_routes()
    protected = [(min(route.methods), route.path[5:].replace("{id}", "e")) for route in routes]
    protected = [(method, path) for method, path in protected if not path.startswith("sign-")]
    with run_dashboard_thread(home.home_path, users=USERS) as api:
        assert len(protected) > 20
        assert {
            api.send_request(method, path, json={}).status_code for method, path in protected
        } == {401}
        assert api.session.get(api.url, timeout=60).ok
        response = api.send_request("POST", "sign-in", json={"user": "ana", "password": PASSWORD})
        assert {"HttpOnly", "SameSite=strict"} <= set(response.headers["Set-Cookie"].split("; "))
        assert api.post("events/e/notes", text="mine", by="bo")["note"]["author"] == "ana"
        api.post("sign-out")
        assert api.send_request("GET", "now", cookies=response.cookies).status_code == 401


@pytest.mark.slow
def test_failed_attempts_cause_a_lockout_and_secrets_are_not_logged(home):
    (home.home_path / "tocsin.toml").write_text(
        '[dashboard]\nusers = { ana = "env:ANA", bo = "env:ANA" }'
    )
    with run_dashboard_process(home.home_path, ANA=PASSWORD) as server:
        api = DashboardClient(server.url)
        assert api.send_request("GET", "posts?q=private", auth=("ana", PASSWORD)).ok
        statuses = [
            api.send_request("GET", "now", auth=("ana", "a wrong guess")).status_code
            for _ in range(11)
        ]
        assert statuses == [401] * 10 + [429]
        assert api.send_request("GET", "now", auth=("ana", PASSWORD)).status_code == 429
        assert api.send_request("GET", "now", auth=("nobody", "")).status_code == 401
        assert api.send_request("GET", "now", auth=("bo", PASSWORD)).ok
        log = server.log_path.read_text()
    assert "Serving" in log
    assert not any(secret in log for secret in (PASSWORD, "guess", "private"))


def test_lockout_does_not_affect_a_browser_that_signed_in_before(home):
    def attempt_sign_in(client, user, password, count=1):
        body = {"user": user, "password": password}
        return [client.send_request("POST", "sign-in", json=body).status_code for _ in range(count)]

    with run_dashboard_thread(home.home_path, users={"ana": PASSWORD, "bo": PASSWORD}) as analyst:
        attacker = DashboardClient(analyst.url)
        analyst.post("sign-in", user="ana", password=PASSWORD)
        analyst.post("sign-out")
        for user in ("ana", "bo"):
            assert attempt_sign_in(attacker, user, "a guess", 11)[-1] == 429
        assert attempt_sign_in(analyst, "bo", PASSWORD) + attempt_sign_in(
            analyst, "ana", PASSWORD
        ) == [429, 200]
        assert attempt_sign_in(analyst, "ana", "a guess", 11) == [401] * 10 + [429]


def test_user_header_is_accepted_only_from_a_trusted_proxy(home):
    proxy_headers = {"X-Forwarded-User": "ana", "X-Forwarded-For": "127.0.0.2"}
    with run_dashboard_thread(home.home_path, proxies=("127.0.0.2",)) as api:
        assert api.send_request("GET", "config", headers=proxy_headers).status_code == 403
    with run_dashboard_thread(
        home.home_path, proxies=("127.0.0.1",), names=("Desk.example",)
    ) as api:
        assert api.send_request("GET", "config").status_code == 403
        config = api.send_request(
            "GET", "config", headers=proxy_headers | {"Host": "desk.example"}
        ).json()
        assert (config["user"], config["sign_in"]) == ("ana", False)


def test_certificate_enables_https_and_secure_cookies(home, tmp_path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), timedelta(days=1)
    alternative_names = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    pem, key_format = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    path = tmp_path / "certificate_and_key.pem"
    path.write_bytes(
        builder.add_extension(alternative_names, critical=False)
        .sign(key, hashes.SHA256())
        .public_bytes(pem)
        + key.private_bytes(pem, key_format, serialization.NoEncryption())
    )
    with run_dashboard_thread(home.home_path, users=USERS, certificate=str(path)) as api:
        api.session.verify = str(path)
        api.post("sign-in", user="ana", password=PASSWORD)
        assert api.url.startswith("https:")
        assert [cookie.secure for cookie in api.session.cookies] == [True, True]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "rebound.example"}, 421),
        ({"Host": "127.0.0.1.rebound.example"}, 421),
        ({"Host": "rebound.example@localhost"}, 421),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_cross_site_reads_and_writes_are_rejected(
    read_only_api, populated_home, event, headers, status
):
    read = read_only_api.send_request("GET", "posts", headers=headers)
    write = read_only_api.send_request(
        "POST", f"events/{event.id}/notes", headers=headers, json={"text": "x"}
    )
    assert (read.status_code, write.status_code) == (status, status)
    assert populated_home.read_column("notes", "text") == []


def test_cross_site_navigation_is_allowed_but_framing_is_not(read_only_api):
    def get_status(destination):
        headers = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": destination}
        return read_only_api.session.get(read_only_api.url, headers=headers, timeout=60).status_code

    assert (get_status("document"), get_status("iframe")) == (200, 403)
    for host in ("localhost:9", "[::1]:9"):
        assert read_only_api.send_request(
            "GET", "now", headers={"Host": host, "Origin": f"http://{host}"}
        ).ok


def test_content_security_policy_allows_only_the_tile_server(home):
    with run_dashboard_thread(
        home.home_path, tiles="https://{s}.tiles.example/{z}/{x}/{y}.png?key=k"
    ) as api:
        assert api.get("config")["tiles"]["url"].endswith("key=k")
        for path in ("", "api/now", "missing", "static/../app.py"):
            response = api.session.get(api.url + path.replace("..", "%2e%2e"), timeout=60)
            directives = response.headers["Content-Security-Policy"].split("; ")
            assert response.ok == (path in ("", "api/now"))
            assert {"default-src 'self'", "frame-ancestors 'none'"} < set(directives)
            assert [
                directive
                for directive in directives
                if "example" in directive or "unsafe" in directive
            ] == ["img-src 'self' data: blob: https://*.tiles.example"]


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("posts?limit=501", 400, "limit"),
        ("posts?since=yesterday", 400, "since: write a time"),
        ("posts?until=9999-01-01", 400, "year"),
        ("explore?since=2024-03-02&until=2024-03-01", 400, "later than since"),
        ("explore?bbox=nan,0,1,1", 400, "bbox"),
        ("explore?scope=some", 400, "one of all, related"),
        ("explore?topics=flood", 400, "The fields are"),
        ("explore?topic=a&topic=b", 400, "given twice"),
        ("explore?q=a+b+c+d+e+f+g+h+i", 400, "at most 8"),
        (f"explore?q={'a' * 201}", 400, "200"),
        (f"explore?q={'a' * 9000}", 414, "8,192 bytes"),
        ("export/posts.csv?event=none", 404, "no event"),
        ("events/none/themes", 404, "no event"),
        ("labels", 405, "another method"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_invalid_query_is_rejected_with_its_cause(read_only_api, path, status, cause):
    response = read_only_api.send_request("GET", path)
    assert (response.status_code, cause in response.json()["error"]) == (status, True)


@pytest.mark.parametrize(
    ("path", "options", "status"),
    [
        ("labels", {"data": {"related": "true"}}, 415),
        ("labels", {"json": POST_REFERENCE | {"related": "yes"}}, 400),
        ("labels", {"json": POST_REFERENCE | {"topic": "meteor"}}, 400),
        ("labels", {"json": POST_REFERENCE | {"related": False, "firsthand": True}}, 400),
        ("labels", {"json": POST_REFERENCE | {"related": True}}, 404),
        ("events/ID/review", {"json": {"verdict": "maybe"}}, 400),
        ("events/ID/notes", {"json": {"text": " "}}, 400),
        ("events/ID/notes", {"json": {"text": "\ud83d"}}, 400),
        ("events/ID/notes", {"json": {"text": "a" * 4001}}, 400),
        ("events/ID/notes", {"json": {"text": "a" * 70_000}}, 413),
    ],
)
def test_invalid_body_is_rejected(read_only_api, event, path, options, status):
    response = read_only_api.send_request("POST", path.replace("ID", event.id), **options)
    assert (response.status_code, list(response.json())) == (status, ["error"])


def test_oversized_body_is_rejected_by_its_content_length(read_only_api):
    connection = HTTPConnection(urlsplit(read_only_api.url).netloc, timeout=60)
    headers = {"Content-Type": "application/json", "Content-Length": str(10**12)}
    connection.request("POST", "/api/labels", headers=headers)
    assert connection.getresponse().status == 413
    connection.close()


_VALUES = st.text(max_size=12) | st.sampled_from(
    ["all", "1900-01-01", "2199-12-31T23:59:59-23:59", "-1e3,-90,1e3,90", "9" * 18 + "_", '-"', "7"]
)


@pytest.mark.slow
@given(st.dictionaries(st.sampled_from(PostPageQuery.__struct_fields__), _VALUES, max_size=2))
def test_arbitrary_parameters_never_cause_a_server_error(read_only_api, parameters):
    for path in ("posts", "explore"):
        assert read_only_api.send_request("GET", path, params=parameters).status_code in (
            200,
            400,
            404,
        )
