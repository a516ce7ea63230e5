"""Twitter's API v1.1 and personal archive, and the helpers that all its formats share."""

from functools import lru_cache

from msgspec import Struct

from tocsin.posts.raw_records import ControlSignal, RawPost

PLATFORM = "twitter"


def unescape_html(text: str) -> str:
    """Decode the three HTML entities that Twitter applies to `text`."""
    if "&" not in text:
        return text
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def build_retweet_text(handle: str | None, full_text: str, truncated: str) -> str:
    """Return `full_text` with the "RT @name:" prefix of the `truncated` retweet, or of `handle`."""
    if truncated.startswith("RT @") and ": " in truncated:
        return f"{truncated.partition(': ')[0]}: {full_text}"
    return f"RT @{handle}: {full_text}" if handle else full_text


@lru_cache(maxsize=1024)
def parse_client_name(source: str | None) -> str | None:
    """Return the client's name in `source`, an HTML link."""
    return source and source.removesuffix("</a>").rpartition(">")[2]


def build_deletion(tweet_id: str, timestamp: str | None) -> ControlSignal:
    """Return the signal that `tweet_id` was deleted at `timestamp`."""
    return ControlSignal(kind="delete_post", at=timestamp, platform=PLATFORM, target=tweet_id)


class GeoJsonPoint(Struct, gc=False):
    """GeoJSON's point: longitude first."""

    coordinates: tuple[float | str, float | str] | None = None


class TweetPlace(Struct, gc=False):
    """A place tag."""

    id: str | None = None
    full_name: str | None = None
    country: str | None = None

    def format_name(self) -> str | None:
        """Return the place's name with its country."""
        if self.full_name and self.country and not self.full_name.endswith(self.country):
            return f"{self.full_name}, {self.country}"
        return self.full_name


class _TwitterUser(Struct, gc=False):
    id_str: str | None = None
    id: int | str | None = None
    screen_name: str | None = None
    location: str | None = None


class _TweetText(Struct, gc=False, kw_only=True):
    text: str | None = None
    full_text: str | None = None
    extended_tweet: _TweetText | None = None

    def get_full_text(self) -> str | None:
        return (self.extended_tweet or self).full_text or self.text


class _AuthoredTweet(_TweetText, gc=False, kw_only=True):
    user: _TwitterUser | None = None


class _TweetBody(_AuthoredTweet, gc=False, kw_only=True):
    id_str: str
    created_at: str
    retweeted_status: _AuthoredTweet | None = None
    lang: str | None = None
    source: str | None = None
    coordinates: GeoJsonPoint | None = None
    place: TweetPlace | None = None

    def to_records(self) -> tuple[RawPost]:
        text = self.get_full_text()
        user = self.user or _TwitterUser()
        original = self.retweeted_status
        if original and (full_text := original.get_full_text()):
            handle = original.user.screen_name if original.user else None
            text = build_retweet_text(handle, full_text, text or "")
        lon, lat = (self.coordinates and self.coordinates.coordinates) or (None, None)
        post = RawPost(
            platform=PLATFORM,
            id=self.id_str,
            created_at=self.created_at,
            text=text and unescape_html(text),
            author=user.id_str or (str(user.id) if user.id else user.screen_name),
            handle=user.screen_name,
            author_location=user.location,
            lang=self.lang,
            lat=lat,
            lon=lon,
            place=self.place.format_name() if self.place else None,
            client=parse_client_name(self.source),
            is_repost=True if original else None,
        )
        return (post,)


class TweetV1(_TweetBody, gc=False, kw_only=True):
    """A tweet from the stream, the REST API or PowerTrack."""

    user: _TwitterUser


class ArchivedTweet(Struct, gc=False):
    """An entry of `tweets.js`, which has no author."""

    tweet: _TweetBody

    def to_records(self) -> tuple[RawPost]:
        return self.tweet.to_records()


class _DeletedStatus(Struct, gc=False):
    id_str: str


class _DeletionBody(Struct, gc=False):
    status: _DeletedStatus
    timestamp_ms: str | None = None


class TweetDeletion(Struct, gc=False):
    """The stream's notice that a tweet was deleted."""

    delete: _DeletionBody

    def to_records(self) -> tuple[ControlSignal]:
        return (build_deletion(self.delete.status.id_str, self.delete.timestamp_ms),)
