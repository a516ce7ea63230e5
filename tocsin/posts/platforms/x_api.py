"""X's API v2: responses, lines of the filtered stream, and twarc2's flattened posts."""

from collections.abc import Iterator

from msgspec import Struct, field

from tocsin.posts.platforms import twitter
from tocsin.posts.raw_records import RawPost


class _XUser(Struct, gc=False):
    id: str | None = None
    username: str | None = None
    location: str | None = None


class _XGeo(twitter.TweetPlace, gc=False):
    place_id: str | None = None
    coordinates: twitter.GeoJsonPoint | None = None


class _XNote(Struct, gc=False):
    text: str | None = None


class _XReference(Struct, gc=False, kw_only=True):
    """A referenced post. Only twarc2 expands a reference beyond `id` and `type`."""

    id: str
    type: str | None = None
    text: str | None = None
    note_tweet: _XNote | None = None
    note_post: _XNote | None = None

    def get_full_text(self) -> str | None:
        return (self.note_tweet or self.note_post or self).text or self.text


class _XIncludes(Struct, gc=False):
    users: tuple[_XUser, ...] = ()
    places: tuple[twitter.TweetPlace, ...] = ()
    tweets: tuple[_XReference, ...] = ()
    posts: tuple[_XReference, ...] = ()


class _XPost(_XReference, gc=False, kw_only=True):
    text: str
    created_at: str | None = None
    author_id: str | None = None
    author: _XUser | None = None
    lang: str | None = None
    source: str | None = None
    geo: _XGeo | None = None
    referenced_tweets: tuple[_XReference, ...] | None = None
    referenced_posts: tuple[_XReference, ...] | None = None
    edit_history_tweet_ids: tuple[str, ...] | None = None

    def to_raw_post(
        self,
        users: dict[str | None, _XUser],
        places: dict[str | None, twitter.TweetPlace],
        originals: dict[str, _XReference],
    ) -> RawPost:
        text = self.get_full_text() or ""
        is_repost = None
        for reference in self.referenced_tweets or self.referenced_posts or ():
            if reference.type in ("retweeted", "reposted"):
                is_repost = True
                full_text = originals.get(reference.id, reference).get_full_text()
                text = twitter.build_retweet_text(None, full_text, text) if full_text else text
        user = self.author or users.get(self.author_id) or _XUser()
        geo = self.geo or _XGeo()
        lon, lat = (geo.coordinates and geo.coordinates.coordinates) or (None, None)
        return RawPost(
            platform=twitter.PLATFORM,
            id=self.id,
            created_at=self.created_at or _snowflake_to_millis(self.id),
            text=twitter.unescape_html(text),
            author=self.author_id or user.id,
            handle=user.username,
            author_location=user.location,
            lang=self.lang,
            lat=lat,
            lon=lon,
            place=places.get(geo.place_id, geo).format_name(),
            client=self.source,
            is_repost=is_repost,
        )


class XApiResponse(Struct, gc=False):
    """One post or a page of them. The posts in `includes` are context only."""

    data: _XPost | list[_XPost]
    includes: _XIncludes = field(default_factory=_XIncludes)
    matching_rules: object = None

    def __post_init__(self) -> None:
        # Other programs wrap their records in "data" too, and their ids may be sequential.
        posts = self.data if isinstance(self.data, list) else [self.data]
        is_from_x = (p.edit_history_tweet_ids or _snowflake_to_millis(p.id) for p in posts)
        if not (self.matching_rules or self.includes != _XIncludes() or all(is_from_x)):
            raise ValueError("not a response of X's API")

    def to_records(self) -> Iterator[RawPost]:
        users = {user.id: user for user in self.includes.users}
        places = {place.id: place for place in self.includes.places}
        originals = {post.id: post for post in self.includes.tweets + self.includes.posts}
        for post in self.data if isinstance(self.data, list) else [self.data]:
            yield post.to_raw_post(users, places, originals)


class TwarcFlattenedPost(_XPost, gc=False, kw_only=True):
    """A post into which twarc2 has copied its author, place and originals."""

    author_id: str
    author: _XUser
    conversation_id: str

    def to_records(self) -> tuple[RawPost]:
        return (self.to_raw_post({}, {}, {}),)


def _snowflake_to_millis(post_id: str) -> str | None:
    """Return the timestamp in `post_id`. The API omits `created_at` unless it is requested."""
    if 17 <= len(post_id) <= 19 and post_id.isdecimal():
        return str((int(post_id) >> 22) + 1_288_834_974_657)
    return None
