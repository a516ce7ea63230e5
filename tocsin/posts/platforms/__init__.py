"""The platforms' JSON records. Each is a struct with only the fields that tocsin uses."""

from collections.abc import Iterable
from typing import Protocol

from tocsin.posts.platforms import bluesky, gnip, mastodon, snscrape, twitter, x_api
from tocsin.posts.raw_records import RawRecord


class PlatformRecord(Protocol):
    """A record type. It is detected by its set of required fields, which must be unique."""

    def to_records(self) -> Iterable[RawRecord]:
        """Return the posts and deletions in this record."""


PLATFORM_RECORD_TYPES: tuple[type[PlatformRecord], ...] = (
    bluesky.JetstreamEventV1,
    bluesky.JetstreamEventV2,
    gnip.GnipActivity,
    mastodon.MastodonStatus,
    mastodon.MastodonFrame,
    snscrape.SnscrapeTweet,
    twitter.TweetV1,
    twitter.ArchivedTweet,
    twitter.TweetDeletion,
    x_api.XApiResponse,
    x_api.TwarcFlattenedPost,
)
# A record with only these keys is a status message of a stream or a search, and has no post.
STREAM_NOTICE_KEYS = {"limit", "scrub_geo", "status_withheld", "user_withheld", "disconnect"}
STREAM_NOTICE_KEYS |= {"warning", "info", "errors", "meta", "__twarc"}
