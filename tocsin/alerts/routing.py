"""Decides which alerts a receiver gets for an event."""

from collections.abc import Sequence

from tocsin.alerts.alert_message import Alert, AlertKind, is_confirmed
from tocsin.config.settings import AreaSettings, ReceiverSettings
from tocsin.detection.event import Event
from tocsin.errors import UsageError
from tocsin.places.distance import compute_distance_km


def get_due_alert_kinds(
    receiver: ReceiverSettings, event: Event, history: Sequence[Alert]
) -> list[AlertKind]:
    """Return the kinds of alert that are due to `receiver` for `event`, after those in `history`.

    The receiver's filters apply only to `opened`, so a retraction reaches every alerted receiver.
    """
    past_kinds = {alert.kind for alert in history}
    if "retracted" in past_kinds:
        return []
    if event.review == "dismissed":
        return ["retracted"] if history else []
    if not history:
        return ["opened"] if matches_receiver(receiver, event) else []
    initial = history[0].event or event
    changes: dict[AlertKind, bool] = {
        "placed": _has_location(event) and not _has_location(initial),
        "strengthened": initial.weak and not event.weak,
        "confirmed": is_confirmed(event) and not is_confirmed(initial),
    }
    kinds = [kind for kind, changed in changes.items() if changed and kind not in past_kinds]
    was_confirmed = is_confirmed(initial) or "confirmed" in past_kinds
    return kinds + _get_reversals(event, history, was_confirmed)


def matches_receiver(receiver: ReceiverSettings, event: Event) -> bool:
    """Return whether `event` passes the topic, strength and area filters of `receiver`."""
    return (
        (receiver.topics is None or event.topic in receiver.topics)
        and (receiver.weak or not event.weak)
        and event.authors >= receiver.min_authors
        and (receiver.area is None or _overlaps_area(event, receiver.area))
    )


def validate_receiver_topics(receivers: Sequence[ReceiverSettings], topics: Sequence[str]) -> None:
    """Raise UsageError if `receivers` filter on a topic outside `topics`, which never matches."""
    for receiver in receivers:
        if unknown := [topic for topic in receiver.topics or () if topic not in topics]:
            choices = ", ".join(topics)
            raise UsageError(f'{receiver.name}.topics: no topic "{unknown[0]}". Use: {choices}.')


def _get_reversals(event: Event, history: Sequence[Alert], was_confirmed: bool) -> list[AlertKind]:
    """Return `unconfirmed` or `reconfirmed` if due. Each can recur, but only once per report."""
    revoked_ids = [a.event.report_id for a in history if a.event and a.kind == "unconfirmed"]
    reconfirmed_count = sum(alert.kind == "reconfirmed" for alert in history)
    # Ignore stale states: those from before the confirmation, and those that cite a revoked report.
    is_current = event.report_id is not None and event.report_id not in revoked_ids
    if len(revoked_ids) > reconfirmed_count:
        is_restored = event.review == "confirmed" or (is_current and is_confirmed(event))
        return ["reconfirmed"] if is_restored else []
    return ["unconfirmed"] if was_confirmed and is_current and not is_confirmed(event) else []


def _has_location(event: Event) -> bool:
    return event.place is not None or event.lat is not None


def _overlaps_area(event: Event, area: AreaSettings) -> bool:
    if event.lat is None or event.lon is None:
        return area.unplaced
    distance_km = compute_distance_km(event.lat, event.lon, area.lat, area.lon)
    return distance_km <= area.radius_km + (event.radius_km or 0)
