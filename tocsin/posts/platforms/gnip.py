"""Gnip's Activity Streams, the format of Twitter's historical exports."""

from msgspec import Struct, field

from tocsin.posts.platforms import twitter
from tocsin.posts.raw_records import RawPost, RawRecord


class _GnipEntity(Struct, gc=False):
    name: str | None = field(default=None, name="displayName")
    country_code: str | None = None  # Despite the key, this is the country's name.


class _GnipActor(Struct, gc=False):
    id: str = ""
    handle: str | None = field(default=None, name="preferredUsername")
    location: _GnipEntity | None = None


class _GnipObject(Struct, gc=False, kw_only=True):
    id: str = ""
    body: str | None = None
    long_object: _GnipObject | None = None

    def get_full_text(self) -> str | None:
        return (self.long_object or self).body


class GnipActivity(_GnipObject, gc=False, kw_only=True):
    """A tweet, a retweet or a deletion."""

    verb: str
    actor: _GnipActor
    object: _GnipObject
    posted_time: str | None = field(default=None, name="postedTime")
    timestamp: str | None = field(default=None, name="timestampMs")
    twitter_lang: str | None = None
    generator: _GnipEntity | None = None
    location: _GnipEntity | None = None
    geo: twitter.GeoJsonPoint | None = None

    def to_records(self) -> tuple[RawRecord]:
        if self.verb == "delete":
            return (twitter.build_deletion(_parse_id(self.object.id), self.timestamp),)
        text = self.get_full_text()
        is_share = self.verb == "share"
        if is_share and (full_text := self.object.get_full_text()):
            text = twitter.build_retweet_text(None, full_text, text or "")
        lat, lon = (self.geo and self.geo.coordinates) or (None, None)  # reverse of GeoJSON
        location = self.location or _GnipEntity()
        place = twitter.TweetPlace(full_name=location.name, country=location.country_code)
        post = RawPost(
            platform=twitter.PLATFORM,
            id=_parse_id(self.id),
            created_at=self.posted_time,
            text=text and twitter.unescape_html(text),
            author=_parse_id(self.actor.id),
            handle=self.actor.handle,
            author_location=self.actor.location.name if self.actor.location else None,
            lang=self.twitter_lang,
            lat=lat,
            lon=lon,
            place=place.format_name(),
            client=self.generator.name if self.generator else None,
            is_repost=is_share or None,
        )
        return (post,)


def _parse_id(tag: str) -> str:
    return tag.rpartition(":")[2]
