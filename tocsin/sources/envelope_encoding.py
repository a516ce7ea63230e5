"""Encodes the lines of a landing file: a timestamped record, post, deletion or heartbeat."""

from datetime import datetime
from typing import Any

from msgspec import Raw, json

from tocsin.sources.source_protocol import DeletionNotice

ENVELOPE_FORMAT_VERSION = 1

EnvelopeContent = bytes | DeletionNotice | dict[str, Any] | None


def encode_envelope(
    source: str, received_at: datetime | None, content: EnvelopeContent = None
) -> bytes:
    """Encode `content` from `source` at `received_at`, without a newline. None is a heartbeat."""
    envelope = {"tocsin": ENVELOPE_FORMAT_VERSION, "source": source, "received_at": received_at}
    if isinstance(content, bytes):
        try:
            envelope["record"] = json.decode(b" ".join(content.splitlines()), type=Raw)
        except ValueError, RecursionError:  # Keep invalid JSON as text, so it reaches `rejects`.
            envelope["record"] = content.decode(errors="replace")
    elif content is not None:
        envelope["signal" if isinstance(content, DeletionNotice) else "post"] = content
    return json.encode(envelope)
