"""The message that a receiver gets. It refers to an event, and contains no post text."""

from datetime import UTC, datetime
from typing import Literal
from uuid import uuid4

import msgspec

from tocsin.detection.event import Event

ALERT_FORMAT_VERSION = 1

EventAlertKind = Literal[
    "opened", "placed", "strengthened", "confirmed", "unconfirmed", "reconfirmed", "retracted"
]
AlertKind = Literal[EventAlertKind, "notice", "test"]
_LABELS = {"placed": "Located:", "unconfirmed": "No longer confirmed:", "retracted": "Retracted:"}


class AlertReference(msgspec.Struct, frozen=True):
    """The `id` and `created_at` of an alert that a later alert updates."""

    id: str
    created_at: datetime


class Alert(msgspec.Struct, frozen=True, kw_only=True):
    """One message, as stored in the outbox. `id` is stable across retries and restarts."""

    format: int = ALERT_FORMAT_VERSION
    id: str
    kind: AlertKind
    subject: str  # alerts with the same subject, such as an event id, are delivered in order
    created_at: datetime
    event: Event | None = None
    notice: str | None = None
    earlier: tuple[AlertReference, ...] = ()
    delayed: bool = False
    replayed: bool = False

    @property
    def headline(self) -> str:
        """A one-line summary, prefixed with TEST, REPLAY or DELAYED where they apply."""
        flags = {"TEST": self.kind == "test", "REPLAY": self.replayed, "DELAYED": self.delayed}
        prefix = "".join(f"{flag}: " for flag, is_set in flags.items() if is_set)
        if self.event is None or self.kind == "test":
            return f"{prefix}tocsin: {self.notice}"
        qualifier = "Weak signal of" if self.event.weak else "Possible"
        label = _LABELS.get(self.kind, "Confirmed" if is_confirmed(self.event) else qualifier)
        location = f" near {self.event.place}" if self.event.place else ""
        return f"{prefix}{label} {self.event.topic.replace('_', ' ')}{location}"

    @property
    def description(self) -> str:
        """The event's counts, times and confirmation status, or the text of a notice."""
        if (event := self.event) is None or self.kind == "test":
            return self.notice or ""
        if self.kind == "retracted":
            return f"An analyst dismissed the alert of {_format_time(event.alerted_at)}."
        if event.corroboration == "confirmed":
            link = f": {event.report_url}" if event.report_url else "."
            confirmation = f"An official report confirms it{link}"
        elif event.review == "confirmed":
            confirmation = "An analyst confirms it."
        elif event.report_id:
            confirmation = "The report that confirmed it was revised or withdrawn."
        else:
            confirmation = "No official source has confirmed it."
        return (
            f"{event.posts} posts by {event.authors} authors since {_format_time(event.started_at)}"
            f"; detected at {_format_time(event.alerted_at)}. {confirmation}"
        )


def build_alert_id(event: Event, kind: AlertKind, number: int = 1) -> str:
    """Return the id of the `number`th alert of `kind` for `event`."""
    return f"{event.id}-{kind}-{number}" if number > 1 else f"{event.id}-{kind}"


def is_confirmed(event: Event) -> bool:
    """Return whether an official report or an analyst confirms `event`."""
    return "confirmed" in (event.corroboration, event.review)


def build_test_alert() -> Alert:
    """Return an alert of kind `test` that has every field of a real alert."""
    now = datetime.now(UTC)
    test_id = f"test-{uuid4().hex[:12]}"
    event = Event(
        id=test_id,
        topic="test",
        started_at=now,
        alerted_at=now,
        last_post_at=now,
        posts=0,
        authors=0,
        observed=0,
        expected=0,
        strength=1,
    )
    text = "This is a test. Nothing has happened."
    return Alert(id=test_id, kind="test", subject=test_id, created_at=now, event=event, notice=text)


def _format_time(timestamp: datetime) -> str:
    return f"{timestamp.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"
