"""Maps the column names of a table to the fields of a post."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain

from tocsin.errors import TocsinError
from tocsin.posts.raw_records import RawPost, quote_value
from tocsin.posts.read_options import ReadOptions

# The first alias that a table has is used. Letter case, spaces and punctuation are ignored.
COLUMN_ALIASES = {
    "text": "full_text text tweet_text post_text tweet raw_content content body message post"
    " texto texte testo",
    "created_at": "created_at timestamp_utc created_utc timestamp timestamp_ms datetime time_utc"
    " posted_at published_at created_time created posted published date fecha datum time"
    " created_at.$date",
    "id": "id_str id tweet_id post_id status_id",
    "author": "author author_id user_id user_id_str username screen_name user_screen_name"
    " author_username author_handle handle from_user user author_name autor auteur usuario",
    "lang": "lang language",
    "lat": "lat latitude",
    "lon": "lon lng long longitude",
    "place": "place place_full_name place_name",
    "author_location": "author_location user_location location",
    "client": "client source_name source",
    "is_repost": "is_repost is_retweet",
    "reposted_author": "reposted_author",
}
_DATE_NAMES, _TIME_NAMES = ("date", "fecha", "datum"), ("time", "hora", "heure", "uhrzeit", "zeit")


def find_post_columns(names: Sequence[str], options: ReadOptions) -> dict[str, str]:
    """Map each post field to its column among `names`. `options.columns` overrides the aliases."""
    return _match_columns(tuple(names), tuple(options.columns.items()))


def require_post_columns(names: Sequence[str], options: ReadOptions) -> dict[str, str]:
    """Like `find_post_columns`. Raises TocsinError if `names` lacks one that `options` requires."""
    columns = find_post_columns(names, options)
    for field in (*options.columns, *options.required_fields):
        if field not in columns:
            raise TocsinError(describe_missing_column(field, names, options))
    return columns


def describe_missing_column(field: str, names: Sequence[str], options: ReadOptions) -> str:
    """Return the error message for a `field` that has no column in `names`, given `options`."""
    listing = ", ".join(map(quote_value, names[:20])) or "none"
    listing += " and more" if len(names) > 20 else ""
    if field in options.columns:
        return f"no column {quote_value(options.columns[field])} among {listing}"
    label = "time" if field == "created_at" else field
    return f"no {label} column among {listing}. Name it with --{label}-column"


def build_column_name_pattern(delimiters: str, options: ReadOptions) -> str:
    """Return a regex for an alias, or a name in `options`, between `delimiters` in folded text."""
    overrides = map(_normalize_name, ("post_key", *options.columns.values()))
    filler, boundary = r"[^a-z0-9\n]*", rf"[{delimiters}\r\n]"
    names = "|".join(map(filler.join, chain(overrides, *_ALIASES.values())))
    return f"(^|{boundary}){filler}({names}){filler}({boundary}|$)"


@lru_cache(maxsize=1024)
def _match_columns(names: tuple[str, ...], explicit: tuple[tuple[str, str], ...]) -> dict[str, str]:
    by_alias = {_normalize_name(name): name for name in reversed(names)}
    columns = {}
    if "post_key" in names:  # tocsin's own output, whose posts keep their identity
        columns = {field: field for field in RawPost.__struct_fields__ if field in names}
    available = by_alias.keys() - {_normalize_name(name) for _, name in explicit}
    for field, aliases in _ALIASES.items():
        if match := next((alias for alias in aliases if alias in available), None):
            columns.setdefault(field, by_alias[match])
    for field, name in explicit:
        columns.pop(field, None)
        if column := name if name in names else by_alias.get(_normalize_name(name)):
            columns[field] = column
    time_columns = [by_alias[name] for name in _TIME_NAMES if name in by_alias]
    if time_columns and _normalize_name(columns.get("created_at", "")) in _DATE_NAMES:
        columns["time_of_day"] = time_columns[0]
    return columns


def _normalize_name(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


_ALIASES = {field: [*map(_normalize_name, text.split())] for field, text in COLUMN_ALIASES.items()}
