"""The contract of every sink, and the behavior that is specific to each."""

import email
import email.policy
import re
import shutil
import socket
import stat
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import standardwebhooks
from aiosmtpd.controller import Controller
from hypothesis import given
from hypothesis import strategies as st

from tests.support.fake_servers import WEBHOOK_SECRET, FakeHttpServer
from tocsin.alerts.alert_message import Alert, build_test_alert
from tocsin.alerts.sink_factory import create_sink
from tocsin.cli.main import main
from tocsin.config.settings import ReceiverSettings
from tocsin.errors import UsageError
from tocsin.http_client import RemoteError
from tocsin.text.sanitize import sanitize_text

MARKUP_TEXT = (
    "@everyone <!channel> <b>run</b> [here](https://bait.example) **now**\r\nBcc: bait.example"
)


class SmtpInbox(list):
    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        self.append(f"{mail['Subject']}\n{mail.get_body(('html', 'plain')).get_content()}")
        return "250 OK"


def start_endpoint(kind, home, stack):
    """Start an endpoint of `kind`. Return its settings, and a function that lists its messages."""
    if kind == "directory":
        stack.callback(lambda: (home / "cap").is_file() or (home / "cap").touch())
        stack.callback(shutil.rmtree, home / "cap", ignore_errors=True)
        return {"cap_folder": "cap"}, lambda: [path.read_text() for path in home.glob("cap/*.xml")]
    if kind == "mail":
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        server = Controller(inbox := SmtpInbox(), "127.0.0.1", port, ready_timeout=60)
        server.start()
        stack.callback(server.stop)
        url = f"mailto://127.0.0.1:{port}?from=hunter2@example.org&to=desk@example.org"
        return {"apprise": url}, lambda: inbox
    webhook_server = stack.enter_context(FakeHttpServer())
    if kind == "chat":
        url = f"mmost://127.0.0.1:{webhook_server.port}/hunter2"
        return {"apprise": url}, lambda: [
            request.json["text"] for request in webhook_server.requests
        ]
    settings = {"webhook": f"{webhook_server.url}/hunter2", "format": kind}
    return settings, lambda: [request.body.decode() for request in webhook_server.requests]


@pytest.fixture(params=["json", "cap", "chat", "mail", "directory"])
def channel(request, tmp_path):
    with ExitStack() as stack:
        settings, get_messages = start_endpoint(request.param, tmp_path, stack)
        sink = create_sink(ReceiverSettings(name="desk", **settings), tmp_path)
        yield SimpleNamespace(send=sink.send, get_messages=get_messages, disconnect=stack.close)


@pytest.fixture
def opened_alert(make_event):
    event = make_event(place="León")
    return Alert(
        id="q-opened", kind="opened", subject="q", created_at=event.alerted_at, event=event
    )


def test_message_has_id_headline_and_description(channel, opened_alert):
    channel.send(opened_alert, [])
    [message] = channel.get_messages()
    for part in "q-opened", "Possible earthquake near León", "6 posts by 5 authors":
        assert part in message.replace("&nbsp;", " ")


def test_alert_of_kind_test_has_a_prefix(channel):
    channel.send(build_test_alert(), [])
    assert "TEST: " in channel.get_messages()[0]


def test_error_omits_the_url_secret(channel, opened_alert, caplog):
    channel.disconnect()
    with pytest.raises(RemoteError) as error:
        channel.send(opened_alert, [])
    assert "hunter2" not in f"{error.value}{caplog.text}"


@pytest.mark.parametrize("channel", ["chat", "mail"], indirect=True)
def test_quote_cannot_inject_mentions_links_or_markup(channel, opened_alert):
    channel.send(opened_alert, [MARKUP_TEXT])
    [message] = channel.get_messages()
    assert "＠everyone" in message
    assert not re.search(r"@everyone|<!channel|<b>run|\]\(|\*\*now|bait\.example|\nBcc", message)


@given(
    st.lists(st.sampled_from([*"@<>*_`[]&#\n\u2028\x1b\u202e.:/a1 ", "http", "://"])).map("".join)
)
def test_sanitized_text_has_no_markup_characters(text):
    assert not re.search(
        r"[@<>*_`\[\]&#\n\u2028\x1b\u202e]|[a-z]://|\w\.[a-z]", sanitize_text(text)
    )


def test_plain_text_is_unchanged_by_sanitizing():
    text = "¡Tembló! M 6.1, 03:25 (fuerte). 地震 زلزال می‌لرزد 👨‍👩‍👧"
    assert sanitize_text(text) == text


def test_webhook_is_signed_and_has_verbatim_quotes(tmp_path, webhook_server, opened_alert):
    sink = create_sink(
        ReceiverSettings(name="desk", webhook=webhook_server.url, secret=WEBHOOK_SECRET), tmp_path
    )
    sink.send(opened_alert, [MARKUP_TEXT])
    [request], verifier = webhook_server.requests, standardwebhooks.Webhook(WEBHOOK_SECRET)
    payload = verifier.verify(request.body, request.headers)
    assert (payload["type"], payload["quotes"]) == ("opened", [MARKUP_TEXT])
    assert payload["event"]["alerted_at"] == "2026-03-01T12:00:00Z"
    with pytest.raises(standardwebhooks.WebhookVerificationError):
        verifier.verify(request.body.replace(b"earthquake", b"flood"), request.headers)


def test_webhook_without_secret_uses_a_persistent_private_file(
    tmp_path, webhook_server, opened_alert
):
    for _ in range(2):
        create_sink(ReceiverSettings(name="desk", webhook=webhook_server.url), tmp_path).send(
            opened_alert, []
        )
    secret = tmp_path / "secrets/desk.txt"
    assert stat.S_IMODE(secret.stat().st_mode) == 0o600
    verifier = standardwebhooks.Webhook(secret.read_text().strip())
    assert [
        verifier.verify(request.body, request.headers)["id"] for request in webhook_server.requests
    ] == ["q-opened"] * 2


def test_redirect_is_a_delivery_failure(tmp_path, webhook_server, opened_alert):
    webhook_server.status, webhook_server.headers = 302, {"Location": f"{webhook_server.url}/login"}
    with pytest.raises(RemoteError, match="HTTP 302"):
        create_sink(ReceiverSettings(name="desk", webhook=webhook_server.url), tmp_path).send(
            opened_alert, []
        )
    assert len(webhook_server.requests) == 1


@pytest.mark.parametrize(
    "settings",
    [
        {"webhook": "127.0.0.1/hunter2"},
        {"webhook": "http://127.0.0.1:hunter2/"},
        {"webhook": "http://127.0.0.1/", "secret": "hunter2"},
        {"webhook": "env:TOCSIN_NO_SUCH_VARIABLE"},
        {"apprise": "nosuchservice://hunter2"},
    ],
)
def test_invalid_receiver_is_rejected_on_sink_creation(tmp_path, settings, caplog):
    with pytest.raises(UsageError, match=r"^desk\.") as error:
        create_sink(ReceiverSettings(name="desk", **settings), tmp_path)
    assert "hunter2" not in f"{error.value}{caplog.text}"


def test_alert_test_command_reports_each_receiver(tmp_path, webhook_server, capsys):
    with FakeHttpServer() as failing_server:
        failing_server.status = 500
        settings = webhook_server.settings_toml + failing_server.settings_toml.replace(
            '"hook"', '"broken"'
        )
        (tmp_path / "tocsin.toml").write_text(settings)
        command = ["alert", "test", "--home", str(tmp_path)]
        assert main(command) == 1
        assert re.match(
            r"hook: delivered test-\w+\nbroken: failed: HTTP 500", capsys.readouterr().out
        )
        assert main([*command, "--receiver", "hook"]) == 0
        assert main([*command, "--receiver", "hok"]) == 2
    assert [request.json["type"] for request in webhook_server.requests] == ["test", "test"]


@pytest.mark.parametrize("channel", ["chat"], indirect=True)
@pytest.mark.parametrize(
    ("url", "is_shown"),
    [("https://quakes.example/event/us1", True), ("https://quakes.example/<@everyone>", False)],
)
def test_confirmation_keeps_only_a_safe_report_url(channel, make_event, url, is_shown):
    event = make_event(corroboration="confirmed", report_url=url)
    created_at = event.alerted_at
    channel.send(
        Alert(id="q-confirmed", kind="confirmed", subject="q", created_at=created_at, event=event),
        [],
    )
    assert ("quakes.example" in channel.get_messages()[0]) == is_shown
