"""Tweets in the JSON format of snscrape."""

from msgspec import Struct

from tocsin.posts.platforms.twitter import PLATFORM, TweetPlace, build_retweet_text, unescape_html
from tocsin.posts.raw_records import RawPost


class _SnscrapeUser(Struct, gc=False):
    id: int | str
    username: str | None = None
    location: str | None = None


class _SnscrapePoint(Struct, gc=False):
    latitude: float | None = None
    longitude: float | None = None


class _SnscrapePlace(TweetPlace, gc=False, rename="camel"):
    full_name: str | None = None


class _SnscrapeText(Struct, gc=False, kw_only=True, rename="camel"):
    content: str | None = None
    raw_content: str | None = None


class SnscrapeTweet(_SnscrapeText, gc=False, kw_only=True, rename="camel"):
    """One tweet."""

    id: int | str
    date: str
    user: _SnscrapeUser
    conversation_id: int | str | None
    lang: str | None = None
    source_label: str | None = None
    coordinates: _SnscrapePoint | None = None
    place: _SnscrapePlace | None = None
    retweeted_tweet: _SnscrapeText | None = None

    def to_records(self) -> tuple[RawPost]:
        text = self.raw_content or self.content
        original = self.retweeted_tweet
        if original and (full_text := original.raw_content or original.content):
            text = build_retweet_text(None, full_text, text or "")
        point = self.coordinates or _SnscrapePoint()
        post = RawPost(
            platform=PLATFORM,
            id=str(self.id),
            created_at=self.date,
            text=text and unescape_html(text),
            author=str(self.user.id),
            handle=self.user.username,
            author_location=self.user.location,
            lang=self.lang,
            lat=point.latitude,
            lon=point.longitude,
            place=self.place.format_name() if self.place else None,
            client=self.source_label,
            is_repost=True if original else None,
        )
        return (post,)
