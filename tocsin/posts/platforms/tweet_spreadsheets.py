"""Reads tweets in the tables of TAGS and twitwi, which are detected by their column names."""

import pyarrow as pa
import pyarrow.compute as pc

from tocsin.columnar.conversion import to_scalar, to_string_array
from tocsin.posts.platforms.twitter import PLATFORM, parse_client_name, unescape_html
from tocsin.posts.value_cleaning import cast_to_string, clean_ids, clean_strings, extract_group

_TAGS_COLUMNS = ("status_url", "from_user_id_str", "from_user")
_TWITWI_COLUMNS = ("url", "user_id", "user_screen_name", "timestamp_utc")
_STATUS_URL = r"(?:twitter|x)\.com/\w+/status(?:es)?/(?P<id>\d+)"
_COORDINATES = r"(?P<lat>-?[\d.]+), ?(?P<lon>-?[\d.]+)"


def extract_tweet_fields(
    columns: dict[str, pa.Array], fields: dict[str, pa.Array]
) -> dict[str, pa.Array]:
    """Return overrides for the post `fields` if `columns` come from TAGS or twitwi."""
    names = _TAGS_COLUMNS if columns.keys() >= set(_TAGS_COLUMNS) else _TWITWI_COLUMNS
    if not columns.keys() >= set(names):
        return {}
    urls, account_ids, handles = (clean_strings(columns[name]) for name in names[:3])
    ids = extract_group(urls, _STATUS_URL)  # A spreadsheet rounds the id column, but not the URL.
    overrides = {
        "platform": pc.if_else(ids.is_valid(), to_scalar(PLATFORM), to_scalar(None)),
        "id": pc.coalesce(ids, cast_to_string(fields.get("id", ids))),
        "author": pc.coalesce(clean_ids(account_ids)[0], handles),
        "handle": handles,
    }
    if names is _TAGS_COLUMNS:
        for name, convert in (("text", unescape_html), ("client", parse_client_name)):
            if name in fields and (values := cast_to_string(fields[name]).to_pylist()):
                overrides[name] = to_string_array([value and convert(value) for value in values])
        if "geo_coordinates" in columns:
            points = pc.extract_regex(cast_to_string(columns["geo_coordinates"]), _COORDINATES)
            overrides["lat"], overrides["lon"] = points.flatten()
    return overrides
