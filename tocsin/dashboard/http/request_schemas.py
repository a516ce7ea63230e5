"""The schemas of query strings and request bodies, and the parsers of their fields."""

from datetime import UTC, datetime
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from tocsin.dashboard.queries.aggregations import align_time_range
from tocsin.dashboard.queries.post_filter import PostFilter, parse_search_terms
from tocsin.errors import UsageError
from tocsin.timestamps import ALL_TIME, TimeRange, datetime_to_micros

ShortString = Annotated[str, Meta(max_length=200)]
PageLimit = Annotated[int, Meta(ge=1, le=500)]
NameString = Annotated[str, Meta(max_length=60)]
_VALID_YEARS = range(1900, 2200)


class RequestSchema(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The query string or the JSON body of a request."""


class TimeRangeQuery(RequestSchema, frozen=True, kw_only=True):
    """The time range from `since`, inclusive, to `until`, exclusive."""

    since: ShortString | None = None
    until: ShortString | None = None

    def to_time_range(self) -> TimeRange:
        """Return it in full minutes, as `counts` has them. Raises UsageError if it is invalid."""
        first = parse_timestamp_micros(self.since, "since") if self.since else ALL_TIME.first
        end = parse_timestamp_micros(self.until, "until") if self.until else ALL_TIME.last
        if end <= first:
            raise UsageError("until must be later than since.")
        return align_time_range(TimeRange(first, end - 1))


class PostFilterQuery(TimeRangeQuery, frozen=True, kw_only=True):
    """The filters of the routes that search posts."""

    scope: Literal["related", "all"] = "related"
    topic: ShortString = ""
    lang: ShortString = ""
    place: ShortString = ""
    bbox: ShortString = ""
    q: ShortString = ""
    event: ShortString = ""

    def to_post_filter(self) -> PostFilter:
        """Return the filters on a post's own columns. Raises UsageError if one is invalid."""
        box = _parse_bounding_box(self.bbox) if self.bbox else None
        terms = parse_search_terms(self.q)
        return PostFilter(parse_list(self.topic), parse_list(self.lang), self.place, box, terms)


class PostPageQuery(PostFilterQuery, frozen=True, kw_only=True):
    """A page of at most `limit` posts after `cursor`, in `order`."""

    limit: PageLimit = 50
    order: Literal["newest", "oldest"] = "newest"
    cursor: Annotated[str, Meta(pattern=r"^-?[0-9]{1,18}_[0-9a-f]{0,32}\Z")] | None = None


class PlaybackQuery(PostFilterQuery, frozen=True, kw_only=True):
    """A time range, divided into at most `frames` steps."""

    frames: Annotated[int, Meta(ge=2, le=500)] = 120


class UncertainPostsQuery(PostFilterQuery, frozen=True, kw_only=True):
    """The `limit` posts about which the classifier's `head` is least certain."""

    limit: PageLimit = 20
    head: Literal["related", "informative", "firsthand"] = "related"


class EventFilterQuery(TimeRangeQuery, frozen=True, kw_only=True):
    """The filters of the routes that list events."""

    topic: ShortString = ""
    status: Literal["open", "closed"] | None = None


class EventPageQuery(EventFilterQuery, frozen=True, kw_only=True):
    """A page of at most `limit` events, from `offset` on."""

    limit: PageLimit = 200
    offset: Annotated[int, Meta(ge=0)] = 0


class StoriesQuery(TimeRangeQuery, frozen=True, kw_only=True):
    """The `limit` best stories of a time range."""

    limit: Annotated[int, Meta(ge=1, le=100)] = 20


class StatusPollQuery(RequestSchema, frozen=True, kw_only=True):
    """A long poll that returns once the status token differs from `after`."""

    after: ShortString = ""


class BriefQuery(RequestSchema, frozen=True, kw_only=True):
    """The `format` and the time `zone` of a brief to download."""

    format: Literal["html", "markdown"] = "html"
    zone: NameString = "UTC"


class VerdictRequest(RequestSchema, frozen=True, kw_only=True):
    """An analyst's `verdict` on an event."""

    verdict: Literal["confirmed", "dismissed"]


class NoteRequest(RequestSchema, frozen=True, kw_only=True):
    """The `text` of a note on an event. `by` is the name of an anonymous user."""

    text: Annotated[str, Meta(max_length=4000)]
    by: NameString | None = None


class LabelRequest(RequestSchema, frozen=True, kw_only=True):
    """An analyst's answers about the post with `post_key` and `created_at`."""

    post_key: Annotated[str, Meta(pattern=r"^[0-9a-f]{32}\Z")]
    created_at: ShortString
    topic: ShortString | None = None
    related: bool | None = None
    informative: bool | None = None
    firsthand: bool | None = None
    keep: bool = False  # whether to keep this user's earlier answers to the other questions
    by: NameString | None = None


class SignInRequest(RequestSchema, frozen=True, kw_only=True):
    """The credentials for a new session."""

    user: str
    password: str


def parse_timestamp_micros(text: str, name: str) -> int:
    """Parse the ISO 8601 `text`, by default in UTC, or raise UsageError for the field `name`."""
    # An unescaped plus in a URL is decoded as a space.
    date, separator, time = text.partition("T")
    try:
        timestamp = datetime.fromisoformat(date + separator + time.replace(" ", "+"))
    except ValueError as error:
        raise UsageError(f"{name}: write a time as 2024-03-01T12:00:00Z.") from error
    if timestamp.year not in _VALID_YEARS:
        raise UsageError(f"{name}: the year must be from {_VALID_YEARS[0]} to {_VALID_YEARS[-1]}.")
    return datetime_to_micros(timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=UTC))


def parse_list(text: str) -> tuple[str, ...]:
    """Return the distinct comma-separated values of `text`, sorted and in lower case."""
    return tuple(sorted({value.strip().lower() for value in text.split(",")} - {""}))


def _parse_bounding_box(text: str) -> tuple[float, float, float, float]:
    try:
        west, south, east, north = map(float, text.split(","))
        if not (south <= north and all(abs(edge) < 1e4 for edge in (west, south, east, north))):
            raise ValueError
    except ValueError as error:
        raise UsageError("bbox: write west,south,east,north in degrees.") from error
    return west, south, east, north
