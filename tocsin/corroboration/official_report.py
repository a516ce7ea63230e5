"""An agency's report of an occurrence, and the merging of its revisions."""

from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Literal, Self

from msgspec import Meta, Struct, convert
from msgspec.structs import replace

ReportState = Literal["current", "superseded", "withdrawn"]


class OfficialReport(Struct, frozen=True, kw_only=True):
    """One occurrence as one source describes it. If `topic` is None, only `state` is known."""

    id: str  # "SOURCE:ID"
    topic: str | None = None
    title: str | None = None
    url: str | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None
    issued_at: datetime | None = None  # the first publication, if the source provides it
    updated_at: datetime | None = None
    lat: Annotated[float, Meta(ge=-90, le=90)] | None = None
    lon: Annotated[float, Meta(ge=-180, le=180)] | None = None
    area: str | None = None  # in the syntax of `area_geometry`
    magnitude: Annotated[float, Meta(ge=-10, le=10)] | None = None
    depth_km: Annotated[float, Meta(ge=-10, le=1000)] | None = None
    forecast: bool = False  # a watch, or a news item that reports no actual impact
    state: ReportState = "current"

    @classmethod
    def from_fields(cls, url: object, **fields: object) -> Self:
        """Validate `fields`, raising ValueError, and keep `url` only if it is an HTTP URL."""
        if isinstance(url, str) and url.startswith(("http://", "https://")) and url.isprintable():
            fields["url"] = url
        return convert(fields, cls)

    @classmethod
    def mark_state(cls, report_id: str, state: ReportState, updated_at: datetime | None) -> Self:
        """Return a revision that sets the `state` of `report_id`, which may not be stored yet."""
        return cls(id=report_id, state=state, updated_at=updated_at)


def merge_report_revisions(reports: Iterable[OfficialReport]) -> dict[str, OfficialReport]:
    """Merge `reports` by id. Of two revisions of equal precedence, the later item wins."""
    merged: dict[str, OfficialReport] = {}
    for report in reports:
        previous = merged.get(report.id)
        merged[report.id] = _merge_pair(previous, report) if previous else report
    return merged


def _merge_pair(old: OfficialReport, new: OfficialReport) -> OfficialReport:
    if old.updated_at and new.updated_at and _get_precedence(new) < _get_precedence(old):
        old, new = new, old
    base = new if new.topic else old
    issued_at = min(filter(None, (old.issued_at, new.issued_at)), default=None)
    return replace(base, state=new.state, updated_at=new.updated_at, issued_at=issued_at)


def _get_precedence(report: OfficialReport) -> tuple[datetime | None, int]:
    return report.updated_at, ("current", "superseded", "withdrawn").index(report.state)
