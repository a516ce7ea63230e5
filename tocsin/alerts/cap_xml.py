"""Renders Common Alerting Protocol 1.2 (OASIS). CAP is widely forwarded, so it quotes no post."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from tocsin.alerts.alert_message import Alert, AlertReference, build_alert_id, is_confirmed
from tocsin.detection.event import Event

CAP_NAMESPACE = "urn:oasis:names:tc:emergency:cap:1.2"
ATOM_NAMESPACE = "http://www.w3.org/2005/Atom"
CAP_CATEGORY_BY_TOPIC = {
    "earthquake": "Geo",
    "landslide": "Geo",
    "flood": "Met",
    "storm": "Met",
    "wildfire": "Fire",
}
ALERT_LIFETIME = timedelta(hours=6)
_INVALID_XML_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def render_cap_alert(alert: Alert, sender: str = "tocsin") -> str:
    """Return `alert` as a CAP document from `sender`."""
    return _serialize_document(_build_alert_element(alert, sender))


def render_cap_feed(events: Iterable[Event], sender: str = "tocsin") -> str:
    """Return `events` as an Atom feed from `sender`, because a CAP document has only one alert."""
    alerts = [_event_to_alert(event) for event in events]
    feed = Element("feed", xmlns=ATOM_NAMESPACE)
    latest = max((alert.created_at for alert in alerts), default=datetime.now(UTC))
    _add_elements(feed, id="urn:tocsin:events", title="tocsin events", updated=_format_time(latest))
    _add_elements(SubElement(feed, "author"), name=sender)
    for alert in alerts:
        entry = SubElement(feed, "entry")
        urn = f"urn:tocsin:{escape_identifier(alert.id)}"
        _add_elements(entry, id=urn, title=alert.headline, updated=_format_time(alert.created_at))
        content = SubElement(entry, "content", type="application/cap+xml")
        content.append(_build_alert_element(alert, sender))
    return _serialize_document(feed)


def _event_to_alert(event: Event) -> Alert:
    is_dismissed = event.review == "dismissed"
    opening = AlertReference(build_alert_id(event, "opened"), event.alerted_at)
    return Alert(
        id=build_alert_id(event, "retracted") if is_dismissed else opening.id,
        kind="retracted" if is_dismissed else "opened",
        subject=event.id,
        created_at=event.alerted_at,
        event=event,
        earlier=(opening,) if is_dismissed else (),
        delayed=event.delayed,
    )


def _build_alert_element(alert: Alert, sender: str) -> Element:
    root = Element("alert", xmlns=CAP_NAMESPACE)
    event_status = "Exercise" if alert.replayed else "Actual"
    _add_elements(
        root,
        identifier=escape_identifier(alert.id),
        sender=sender,
        sent=_format_time(alert.created_at),
        status={"test": "Test", "notice": "System"}.get(alert.kind, event_status),
        msgType="Cancel" if alert.kind == "retracted" else "Update" if alert.earlier else "Alert",
        scope="Public",
        note=None if alert.event else alert.headline,
        references=" ".join(
            f"{sender},{escape_identifier(reference.id)},{_format_time(reference.created_at)}"
            for reference in alert.earlier
        ),
        incidents=escape_identifier(alert.event.id) if alert.event else None,
    )
    if alert.event:
        _fill_info_element(SubElement(root, "info"), alert, alert.event)
    return root


def _fill_info_element(info: Element, alert: Alert, event: Event) -> None:
    certainty = "Observed" if is_confirmed(event) else "Likely"
    _add_elements(
        info,
        category=CAP_CATEGORY_BY_TOPIC.get(event.topic, "Other"),
        event=event.topic,
        responseType="Assess",
        urgency="Past" if event.status == "closed" else "Immediate",
        severity="Unknown",  # posts show that an event occurred, not its severity
        certainty="Unlikely" if alert.kind == "retracted" else certainty,
        onset=_format_time(event.started_at),
        expires=_format_time(alert.created_at + ALERT_LIFETIME),
        headline=alert.headline,
        description=alert.description,
    )
    for name, value in {"posts": event.posts, "authors": event.authors}.items():
        _add_elements(SubElement(info, "parameter"), valueName=name, value=str(value))
    if event.lat is not None and event.lon is not None:
        center = f"{event.lat:.4f},{event.lon:.4f}"
        circle = f"{center} {event.radius_km or 0:.1f}"
        _add_elements(SubElement(info, "area"), areaDesc=event.place or center, circle=circle)
    elif event.place:
        _add_elements(SubElement(info, "area"), areaDesc=event.place)


def _add_elements(parent: Element, **text_by_tag: str | None) -> None:
    for tag, text in text_by_tag.items():
        if text:
            SubElement(parent, tag).text = _INVALID_XML_CHARACTERS.sub(" ", text)


def escape_identifier(identifier: str) -> str:
    """Percent-encode `identifier` for HTTP headers and CAP (no space, comma, `<` or `&`)."""
    return quote(identifier, safe="")


def _format_time(timestamp: datetime) -> str:
    return f"{timestamp.astimezone(UTC):%Y-%m-%dT%H:%M:%S}-00:00"  # CAP forbids `Z` and fractions


def _serialize_document(root: Element) -> str:
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'
