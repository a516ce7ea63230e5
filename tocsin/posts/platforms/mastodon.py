"""Mastodon's statuses, and the frames in which its streaming API sends them."""

import html
import re

import msgspec
from msgspec import Struct

from tocsin.posts.raw_records import ControlSignal, RawPost, RawRecord

PLATFORM = "mastodon"
# Servers sanitize their HTML, so every < opens a tag, and no parser is needed.
_LINE_BREAK_TAG = re.compile(r"<br ?/?>|</(?:p|li|blockquote|pre|h\d)>")
_HTML_TAG = re.compile(r"<[^<>]*>")


class _MastodonAccount(Struct, gc=False):
    acct: str
    url: str | None = None


class _MastodonApplication(Struct, gc=False):
    name: str | None = None


class MastodonStatus(Struct, gc=False):
    """A status or a boost. Its post is the content warning, if any, and the plain text."""

    id: str | int
    created_at: str
    content: str
    account: _MastodonAccount
    spoiler_text: str | None = None
    language: str | None = None
    application: _MastodonApplication | None = None
    reblog: MastodonStatus | None = None

    def to_records(self) -> tuple[RawPost]:
        status = self.reblog or self
        text = html.unescape(_HTML_TAG.sub("", _LINE_BREAK_TAG.sub("\n", status.content))).strip()
        post = RawPost(
            platform=PLATFORM,
            id=str(self.id),
            created_at=self.created_at,
            text=f"{status.spoiler_text}\n{text}" if status.spoiler_text else text,
            author=self.account.url or self.account.acct,  # `acct` omits a local domain.
            handle=self.account.acct,
            lang=status.language,
            client=self.application.name if self.application else None,
            is_repost=True if self.reblog else None,
            reposted_author=self.reblog.account.acct if self.reblog else None,
        )
        return (post,)


class MastodonFrame(Struct, gc=False):
    """A WebSocket message, whose payload is JSON inside a string."""

    event: str
    payload: str

    def to_records(self) -> tuple[RawRecord, ...]:
        if self.event == "delete":
            return (ControlSignal(kind="delete_post", platform=PLATFORM, target=self.payload),)
        if self.event != "update":
            return ()
        return msgspec.json.decode(self.payload, type=MastodonStatus).to_records()
