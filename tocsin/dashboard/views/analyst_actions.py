"""The dashboard's writes: verdicts on events, notes, and labels."""

import logging

import msgspec
import pyarrow as pa

from tocsin.alerts.dispatcher import AlertDispatcher
from tocsin.alerts.outbox import Outbox
from tocsin.dashboard import JsonObject
from tocsin.dashboard.context import NotFoundError, ViewContext
from tocsin.dashboard.http import request_schemas
from tocsin.dashboard.http.request_schemas import LabelRequest, NoteRequest, VerdictRequest
from tocsin.dashboard.queries import post_lookup
from tocsin.detection.event import Event
from tocsin.errors import TocsinError, UsageError
from tocsin.timestamps import micros_to_datetime
from tocsin.warehouse import event_notes, labels
from tocsin.warehouse.table_definitions import LABELS

log = logging.getLogger(__name__)

_ANONYMOUS_AUTHOR = "analyst"
_CONTRADICTION = "A post that is not related has no topic, and is not informative or first-hand."
_POST_NOT_FOUND = "No post with this post_key and created_at is stored. It may be deleted."


def record_verdict(context: ViewContext, event: Event, body: VerdictRequest) -> JsonObject:
    """Record the verdict in `body` on `event`, and enqueue it for the alerted receivers."""
    outbox = Outbox(context.home_path, context.settings.receivers)
    reviewed_event = context.warehouse.journal.set_event_field(event.id, "review", body.verdict)
    outbox.enqueue_follow_ups([reviewed_event])
    return {"event": reviewed_event}


def deliver_pending_alerts(context: ViewContext) -> None:
    """Make one delivery attempt from the outbox of `context`, in case no stream is running."""
    try:
        outbox = Outbox(context.home_path, context.settings.receivers)
        if pending_count := AlertDispatcher(outbox, context.warehouse.quotes).deliver_pending():
            log.warning("%d alerts are still pending in the outbox.", pending_count)
    except TocsinError as error:
        log.warning("The verdict is still pending in the outbox: %s", error)


def add_note(context: ViewContext, event: Event, body: NoteRequest, user: str | None) -> JsonObject:
    """Add the note in `body` to `event`, as `user`. Raises UsageError if it is blank."""
    if not (text := body.text.strip()):
        raise UsageError("text: the note is empty.")
    author = _resolve_author(user, body.by)
    return {"note": event_notes.add_note(context.store, event.id, author, text)}


def record_label(context: ViewContext, body: LabelRequest, user: str | None) -> JsonObject:
    """Record the label in `body` as `user`. Return the post, and that user's previous answers.

    Raises UsageError if the answers are invalid, and NotFoundError if the post is not stored.
    """
    if body.topic is not None and body.topic not in (topics := context.get_current_model().topics):
        raise UsageError(f"topic is one of {', '.join(topics)}.")
    if body.related is False and (body.topic or body.informative or body.firsthand):
        raise UsageError(_CONTRADICTION)
    timestamp = request_schemas.parse_timestamp_micros(body.created_at, "created_at")
    key, author = body.post_key, _resolve_author(user, body.by)
    post, _ = context.read_with_retry(post_lookup.find_posts_by_key, [(key, timestamp)], None)
    if not len(post):
        raise NotFoundError(_POST_NOT_FOUND)
    row = msgspec.structs.asdict(body)
    row |= {"created_at": micros_to_datetime(timestamp), "origin": author}
    previous = context.read_with_retry(post_lookup.get_analyst_answers, key, timestamp, author)
    if body.keep and False not in (body.related, previous.get("related")):
        row |= {name: answer for name, answer in previous.items() if row[name] is None}
    effective_label = context.read_with_retry(post_lookup.to_labeled_records, post)[0]["label"]
    is_overruled = effective_label is not None and effective_label["origin"] != author
    rows = pa.Table.from_pylist([row], LABELS.schema)
    labels.record_labels(context.store, rows, "analyst", include_unchanged=is_overruled)
    record = context.read_with_retry(post_lookup.to_labeled_records, post)[0]
    return {"post": record, "before": previous}


def _resolve_author(user: str | None, claimed_name: str | None) -> str:
    """An authenticated `user` cannot write under another name."""
    return user or " ".join((claimed_name or "").split()) or _ANONYMOUS_AUTHOR
