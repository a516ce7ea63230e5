import time
from datetime import timedelta

from tests.support.fake_servers import WEBHOOK_SECRET, FakeHttpServer, wait_until
from tocsin.alerts.dispatcher import AlertDispatcher
from tocsin.alerts.outbox import Outbox
from tocsin.config.settings import ReceiverSettings


def make_receiver(server, name="desk", **settings):
    return ReceiverSettings(name=name, webhook=server.url, secret=WEBHOOK_SECRET, **settings)


def make_outbox(home, receivers, *events):
    outbox = Outbox(home, receivers)
    for event in events:
        outbox.enqueue_alerts([event], event.alerted_at)
    return outbox


def get_alert_ids(requests):
    return [request.headers["webhook-id"] for request in requests]


def test_retry_keeps_the_alert_id_and_blocks_later_updates(tmp_path, webhook_server, make_event):
    webhook_server.status = 503
    with AlertDispatcher(
        make_outbox(
            tmp_path, [make_receiver(webhook_server)], make_event(), make_event(place="Lima")
        )
    ):
        wait_until(lambda: len(webhook_server.requests) >= 2)
        webhook_server.status = 200
        wait_until(lambda: len(webhook_server.accepted_requests) == 2)
    assert get_alert_ids(webhook_server.requests) == ["quake-opened"] * (
        len(webhook_server.requests) - 1
    ) + ["quake-placed"]


def test_alert_survives_receiver_outage_and_restart_and_is_sent_once(tmp_path, make_event):
    with FakeHttpServer() as stopped_server:
        receivers = [make_receiver(stopped_server)]
    assert AlertDispatcher(make_outbox(tmp_path, receivers, make_event())).deliver_pending() == 1
    with FakeHttpServer(stopped_server.port) as restarted_server:
        assert AlertDispatcher(make_outbox(tmp_path, receivers)).deliver_pending() == 0
        assert (
            AlertDispatcher(make_outbox(tmp_path, receivers, make_event())).deliver_pending() == 0
        )
    assert get_alert_ids(restarted_server.requests) == ["quake-opened"]


def test_hanging_receiver_blocks_neither_enqueuing_nor_other_receivers(
    tmp_path, webhook_server, make_event
):
    with FakeHttpServer() as hanging_server:
        hanging_server.status = None
        receivers = [
            make_receiver(hanging_server, "hanging", timeout_seconds=1000),
            make_receiver(webhook_server),
        ]
        outbox = make_outbox(tmp_path, receivers, make_event())
        with AlertDispatcher(outbox):
            wait_until(lambda: hanging_server.requests)
            outbox.enqueue_alerts([make_event(id="second")], None)
            wait_until(lambda: len(webhook_server.accepted_requests) == 2)
            assert outbox.count_pending(receivers[0]) == 2
            hanging_server.status = 200
            hanging_server.closed.set()


def test_rejected_alert_does_not_block_other_events(tmp_path, webhook_server, make_event):
    handle_request = webhook_server.handle_request

    def reject_first_alert(request, handler):
        webhook_server.status = 400 if request.json["id"] == "first-opened" else 200
        handle_request(request, handler)

    webhook_server.handle_request = reject_first_alert
    outbox = make_outbox(
        tmp_path, [make_receiver(webhook_server)], make_event(id="first"), make_event(id="second")
    )
    assert AlertDispatcher(outbox).deliver_pending() == 1
    assert get_alert_ids(webhook_server.accepted_requests) == ["second-opened"]


def test_retry_after_pauses_the_receiver(tmp_path, webhook_server, make_event):
    webhook_server.status, webhook_server.headers = 429, {"Retry-After": "900"}
    with AlertDispatcher(
        make_outbox(
            tmp_path, [make_receiver(webhook_server)], make_event(), make_event(id="second")
        )
    ):
        wait_until(lambda: webhook_server.requests)
        time.sleep(0.7)
    assert len(webhook_server.requests) == 1


def test_alert_expires_after_retry_hours_and_is_logged(
    tmp_path, webhook_server, make_event, caplog
):
    webhook_server.status = 500
    outbox = make_outbox(tmp_path, [make_receiver(webhook_server, retry_hours=1e-9)], make_event())
    assert AlertDispatcher(outbox).deliver_pending() == 0
    assert "quake-opened expired after retry_hours: HTTP 500" in caplog.text
    assert (tmp_path / "outbox/desk/expired/quake-opened.json").exists()


def test_alert_older_than_the_threshold_is_marked_delayed(
    tmp_path, webhook_server, make_event, monkeypatch
):
    monkeypatch.setattr("tocsin.alerts.dispatcher.DELAY_THRESHOLD", timedelta(0))
    AlertDispatcher(
        make_outbox(tmp_path, [make_receiver(webhook_server)], make_event())
    ).deliver_pending()
    assert webhook_server.accepted_requests[0].json["delayed"] is True


def test_deleted_post_is_neither_stored_nor_sent_on_retry(tmp_path, webhook_server, make_event):
    texts, webhook_server.status = ["deleted text", "kept"], 503
    dispatcher = AlertDispatcher(
        make_outbox(tmp_path, [make_receiver(webhook_server)], make_event()), lambda event: texts
    )
    dispatcher.deliver_pending()
    texts, webhook_server.status = ["kept"], 200
    dispatcher.deliver_pending()
    assert [request.json["quotes"] for request in webhook_server.requests] == [
        ["deleted text", "kept"],
        ["kept"],
    ]
    assert not any(
        b"deleted text" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()
    )


def test_quotes_are_omitted_if_disabled_or_unreadable(tmp_path, webhook_server, make_event):
    outbox = make_outbox(tmp_path, [make_receiver(webhook_server, quotes=False)], make_event())
    AlertDispatcher(outbox, lambda event: ["private"]).deliver_pending()
    outbox = make_outbox(tmp_path, [make_receiver(webhook_server)], make_event(id="second"))
    AlertDispatcher(outbox, lambda event: 1 / 0).deliver_pending()
    assert [request.json["quotes"] for request in webhook_server.accepted_requests] == [[], []]


def test_two_dispatchers_on_one_home_deliver_each_alert_once(tmp_path, webhook_server, make_event):
    outbox = make_outbox(
        tmp_path,
        [make_receiver(webhook_server)],
        *(make_event(id=str(number)) for number in range(10)),
    )
    with (
        AlertDispatcher(outbox),
        AlertDispatcher(make_outbox(tmp_path, [make_receiver(webhook_server)])),
    ):
        wait_until(lambda: not outbox.count_pending(make_receiver(webhook_server)))
    assert len(webhook_server.requests) == 10


def test_non_ascii_topic_is_delivered_despite_an_unserializable_alert(
    tmp_path, webhook_server, make_event
):
    outbox = make_outbox(
        tmp_path,
        [make_receiver(webhook_server)],
        make_event(id="faulty"),
        make_event(id="停電", topic="停電"),
    )
    dispatcher = AlertDispatcher(outbox, lambda event: [object()] if event.id == "faulty" else [])
    assert dispatcher.deliver_pending() == 1
    assert [request.json["headline"] for request in webhook_server.accepted_requests] == [
        "Possible 停電"
    ]
