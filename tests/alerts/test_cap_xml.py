from xml.etree import ElementTree

import pytest
import xmlschema
from hypothesis import given
from hypothesis import strategies as st

from tocsin.alerts.alert_message import build_test_alert
from tocsin.alerts.cap_xml import CAP_NAMESPACE, render_cap_alert, render_cap_feed
from tocsin.alerts.outbox import Outbox
from tocsin.config.settings import ReceiverSettings

RECEIVER = ReceiverSettings(name="desk", cap_folder="cap")


@pytest.fixture(scope="module")
def schema(data):
    return xmlschema.XMLSchema(data / "catalogs/cap/CAP-v1.2.xsd", allow="local")


def find_field(document, name):
    return ElementTree.fromstring(document).findtext(f".//{{{CAP_NAMESPACE}}}{name}")


@pytest.fixture
def documents(tmp_path, make_event):
    """The CAP of one event's four alerts, a replayed alert, a notice and a test alert."""
    outbox, lima = Outbox(tmp_path, [RECEIVER]), {"place": "Lima", "lat": -12.05, "lon": -77.04}
    states = [{}, lima | {"radius_km": 40}, {"corroboration": "confirmed"}, {"review": "dismissed"}]
    outbox.enqueue_alerts([make_event(**state) for state in states], make_event().alerted_at)
    outbox.enqueue_alerts([make_event(id="old")], None)
    outbox.enqueue_notice("disk-1", "disk", "The disk is filling.")
    return [
        render_cap_alert(alert, "desk@example.org")
        for alert in [*outbox.list_pending(RECEIVER), build_test_alert()]
    ]


def test_every_alert_kind_is_valid_cap(schema, documents):
    for document in documents:
        schema.validate(document)
    assert not schema.is_valid(documents[0].replace("-00:00", "Z"))


def test_status_message_type_and_references_follow_the_alert_kind(documents):
    assert [
        (find_field(document, "status"), find_field(document, "msgType")) for document in documents
    ] == [
        ("Actual", "Alert"),
        ("Actual", "Update"),
        ("Actual", "Update"),
        ("Actual", "Cancel"),
        ("Exercise", "Alert"),
        ("System", "Alert"),
        ("Test", "Alert"),
    ]
    names = [
        ",".join(find_field(document, tag) for tag in ("sender", "identifier", "sent"))
        for document in documents
    ]
    assert find_field(documents[3], "references").split() == names[:3]
    assert find_field(documents[1], "circle") == "-12.0500,-77.0400 40.0"
    assert find_field(documents[0], "onset") == "2026-03-01T11:59:51-00:00"


@given(names=st.lists(st.text(min_size=1), max_size=3), dismissed=st.booleans())
def test_feed_has_one_valid_alert_per_event(schema, make_event, names, dismissed):
    review = "dismissed" if dismissed else "unreviewed"
    feed = render_cap_feed(
        make_event(id=name, topic=name, place=name, review=review) for name in names
    )
    alerts = ElementTree.fromstring(feed.encode()).findall(f".//{{{CAP_NAMESPACE}}}alert")
    assert len(alerts) == len(names)
    for alert in alerts:
        schema.validate(alert)
        assert not set(alert.findtext(f"{{{CAP_NAMESPACE}}}identifier")) & set(" ,<&")
