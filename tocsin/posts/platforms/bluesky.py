"""Events of Bluesky's Jetstream, versions 1 and 2."""

import msgspec
from msgspec import Raw, Struct, field

from tocsin.posts.raw_records import ControlSignal, RawPost, RawRecord

PLATFORM = "bluesky"
_POST_COLLECTION = "app.bsky.feed.post"


class _BlueskyPost(Struct, gc=False):
    text: str
    langs: tuple[str, ...] | None = None


_POST_DECODER = msgspec.json.Decoder(_BlueskyPost)


class _BlueskyAccount(Struct, gc=False):
    status: str | None = None


class _JetstreamCommit(Struct, gc=False, kw_only=True):
    operation: str = ""
    collection: str = ""
    rkey: str = ""
    record: Raw = Raw(b"null")  # In other collections the same keys have other types.


class JetstreamEventV1(Struct, gc=False):
    """An event of `/subscribe`."""

    did: str
    time_us: int
    commit: _JetstreamCommit | None = None
    account: _BlueskyAccount | None = None

    def to_records(self) -> tuple[RawRecord, ...]:
        return _parse_event(self.did, str(self.time_us), self.commit, self.account)


class _JetstreamPayload(_JetstreamCommit, gc=False, kw_only=True):
    did: str = ""
    time: str | None = None
    account: _BlueskyAccount | None = None


class JetstreamEventV2(Struct, gc=False):
    """A message of `subscribeEvents`."""

    kind: str = field(name="$type")
    payload: _JetstreamPayload

    def to_records(self) -> tuple[RawRecord, ...]:
        return _parse_event(self.payload.did, self.payload.time, self.payload, self.payload.account)


def _parse_event(
    did: str, time: str | None, commit: _JetstreamCommit | None, account: _BlueskyAccount | None
) -> tuple[RawRecord, ...]:
    """`time` is the server's timestamp. A record's `createdAt` is client-set and unreliable."""
    # A deactivated or suspended account can be restored, and a deletion is irreversible.
    if account and account.status == "deleted":
        return (ControlSignal(kind="delete_author", at=time, platform=PLATFORM, target=did),)
    if commit is None or commit.collection != _POST_COLLECTION:
        return ()
    uri = f"at://{did}/{_POST_COLLECTION}/{commit.rkey}"
    if commit.operation == "delete":
        return (ControlSignal(kind="delete_post", at=time, platform=PLATFORM, target=uri),)
    if commit.operation != "create":
        return ()
    record = _POST_DECODER.decode(commit.record)
    post = RawPost(platform=PLATFORM, id=uri, created_at=time, author=did, text=record.text)
    post.lang = record.langs[0] if record.langs else None
    return (post,)
