"""The records of a brief. Their texts, names and places are untrusted input, and unescaped."""

from datetime import datetime
from typing import Literal

import msgspec

from tocsin.corroboration.official_report import OfficialReport
from tocsin.detection.event import Event

# The evidence for a post being inside or outside the region. The last two are only estimates.
LocationBasis = Literal["coordinates", "place", "profile", "behaviour"]


class AffectedRegion(msgspec.Struct, frozen=True):
    """The circle from which an event's witnesses post, which is not the damaged area."""

    lat: float
    lon: float
    radius_km: float


class QuotedPost(msgspec.Struct, frozen=True, kw_only=True):
    """A post that a brief quotes."""

    post_key: str
    id: str
    created_at: datetime
    author: str | None  # the display name
    text: str
    lang: str | None
    url: str | None  # built from the platform and `id`, and never taken from `text`
    place: str | None  # the origin, if the post has coordinates or a place tag
    inside: bool
    basis: LocationBasis


class RegionCounts(msgspec.Struct, frozen=True, kw_only=True):
    """Post counts inside and outside the region, by known and by estimated location."""

    inside: int
    outside: int
    guessed_inside: int
    guessed_outside: int


class EventOverview(msgspec.Struct, frozen=True, kw_only=True):
    """Counts and times of all of an event's posts. The detector counts only first-hand ones."""

    posts: int
    authors: int | None  # None if no post has an author
    firsthand: int
    reposts: int
    first_at: datetime | None
    last_at: datetime | None
    region: AffectedRegion | None
    sides: RegionCounts
    step_seconds: int
    counts: list[int]  # posts per step, starting at the event's `started_at`


class PlaceSummary(msgspec.Struct, frozen=True, kw_only=True):
    """A town or a wider area, with the count of the posts that come from it or name it."""

    name: str
    lat: float
    lon: float
    posts: int
    authors: int
    km: float | None  # from the center of the region


class LdaTheme(msgspec.Struct, frozen=True, kw_only=True):
    """One LDA topic."""

    words: list[str]
    share: float  # of a sample of the most useful posts on its side of the region's boundary
    example: QuotedPost


class RegionThemes(msgspec.Struct, frozen=True, kw_only=True):
    """The themes inside and outside the region, largest first. Too few posts yield none."""

    inside: list[LdaTheme]
    outside: list[LdaTheme]


class RecommendedAccount(msgspec.Struct, frozen=True, kw_only=True):
    """An account to follow, ranked by `locality` times `affinity`."""

    author: str  # the display name
    posts: int
    reposted: int  # the number of accounts that reposted it
    locality: float  # from 0 to 1
    located: bool  # whether coordinates or a place tag gave the locality, or it is estimated
    affinity: float  # from 0 to 1: how informative its posts are about the event
    example: QuotedPost  # its most useful post


class RepostNode(msgspec.Struct, frozen=True, kw_only=True):
    """An account in the retweet network."""

    name: str
    reposted: int  # the number of accounts that reposted it
    reposts: int  # the number of accounts that it reposted


class RepostEdge(msgspec.Struct, frozen=True, kw_only=True):
    """The number of `reposts` of `source` by `target`. Both are node names."""

    source: str
    target: str
    reposts: int


class RepostNetwork(msgspec.Struct, frozen=True, kw_only=True):
    """The core of the retweet network."""

    reposts: int  # in the full network
    accounts: int
    sources: list[RepostNode]  # in descending order of `reposted`
    nodes: list[RepostNode]
    edges: list[RepostEdge]


class EventBrief(msgspec.Struct, frozen=True, kw_only=True):
    """All sections of a situation report."""

    event: Event
    overview: EventOverview
    reports: list[OfficialReport]
    harms: dict[str, int]  # the post count of each impact category
    earlier: Event | None  # the previous event of this topic and place, within a week
    later: Event | None
    first: list[QuotedPost]
    useful: list[QuotedPost]
    origins: list[PlaceSummary]
    named: list[PlaceSummary]
    themes: RegionThemes
    follow: list[RecommendedAccount]
    network: RepostNetwork
