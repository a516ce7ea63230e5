"""The interface between the collector and a streaming service."""

from collections.abc import Iterator
from typing import Literal, Protocol

import msgspec

from tocsin.http_client import RemoteError


class DeletionNotice(msgspec.Struct, frozen=True):
    """The deletion of the post or author `target` from `platform`."""

    kind: Literal["delete_post", "delete_author"]
    platform: str | None
    target: str


class StreamItem(msgspec.Struct, frozen=True):
    """One message from a service. Without `content` it is a keep-alive."""

    content: bytes | DeletionNotice | None = None
    cursor: str | None = None  # the resume position once this item is stored
    is_live: bool = True  # False while catching up, when the connection is not yet current


class StreamSource(Protocol):
    """One connection to a service."""

    name: str  # the key of its cursor, and the prefix of its log messages

    def stream_items(self, cursor: str | None) -> Iterator[StreamItem]:
        """Yield the items after `cursor`, maybe with overlap. Raises RemoteError on a failure."""

    def compute_backoff_seconds(self, error: RemoteError, attempt: int) -> float:
        """Return the delay after `attempt` consecutive failures with the status of `error`."""
