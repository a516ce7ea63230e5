"""The detector's input rows, which the executors send to the driver. They contain no text."""

from collections.abc import Iterator, Sequence
from typing import Any
from zlib import crc32

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tocsin.columnar.conversion import filter_rows, from_numpy, to_numpy, to_string_array
from tocsin.config.settings import DetectorName
from tocsin.posts.schema import TIMESTAMP_TYPE
from tocsin.text.near_duplicates import hash_shingles

INPUT_SCHEMA = pa.schema(
    [
        ("post_key", pa.string()),
        ("id", pa.string()),
        ("created_at", TIMESTAMP_TYPE),
        ("received_at", TIMESTAMP_TYPE),
        ("topic", pa.string()),  # null if the row only measures the volume or the watermark
        ("weight", pa.float32()),  # with a null topic: the number of posts it represents
        ("author", pa.int64()),  # a hash
        ("phrases", pa.list_(pa.int64())),  # the hashes of the four-word shingles
        ("long", pa.bool_()),  # or has a link: too specific to match another post by chance
        ("spots", pa.string()),  # the result of `encode_location_candidates`
        ("sign", pa.string()),  # the topic of which it is a weak signal
    ]
)
_MIN_FIRSTHAND, _MIN_WEAK_CONFIDENCE = 0.25, 0.8
_SAMPLED_KEY_PREFIX, SAMPLE_WEIGHT = "00", 256

# TED has no filter: its input is a keyword search, and drops reposts, links and mentions.
_TED_KEYWORDS = (
    "quake|aftershock|gempa|tembl|tiembl|terremot|s[eé]?[ií]sm|trembl|secousse|deprem|lindol"
    "|erdbeben|地震|भूकंप|زلزال"
)
_TED_EXCLUDED = r"http|@|\bRT\b"
_COLUMNS = ("post_key", "id", "created_at", "received_at", "topic", "author", "text")
_LOCATION_COLUMNS = ("lat", "lon", "place", "author_location")
REQUIRED_POST_COLUMNS = (*_COLUMNS, *_LOCATION_COLUMNS, "is_repost", "informative", "firsthand")


class PostFeatures(msgspec.Struct, array_like=True, gc=False):
    """One row of `INPUT_SCHEMA`, with its timestamps in seconds."""

    timestamp: float
    key: str
    id: str
    received_at: float  # 0 if no collector recorded it
    topic: str | None
    weight: float
    author_hash: int
    shingles: list[int]
    is_long: bool
    locations: str | None = None
    weak_topic: str | None = None


def build_input_rows(
    posts: pa.Table, detector: DetectorName = "sequential", weak_topics: Sequence[str] = ()
) -> pa.Table:
    """Return the rows with `INPUT_SCHEMA` for `posts`, which have the filter's score columns.

    Besides the posts that `detector` counts and the confident ones of `weak_topics`, it samples 1
    in 256 of the others by key, and includes the first and last few, which advance the watermark.
    """
    weights = _compute_weights(posts, detector)
    counted = weights > 0
    sampled = ~counted & to_numpy(pc.starts_with(posts["post_key"], _SAMPLED_KEY_PREFIX))
    weak = _mask_weak_signals(posts, weak_topics if detector == "sequential" else ())
    selected = counted | sampled | weak
    time_order = np.argsort(to_numpy(posts["created_at"]), kind="stable")
    selected[time_order[:1]] = selected[time_order[-3:]] = True

    names = [*_COLUMNS, *(name for name in _LOCATION_COLUMNS if name in posts.column_names)]
    rows = filter_rows(posts.select(names), selected)
    counted, weak = counted[selected], weak[selected]
    relevant = counted | weak
    relevant_rows = filter_rows(rows, relevant)
    author_hashes, shingle_counts = np.zeros((2, len(rows)), np.int64)
    long_mask, hashes = np.zeros(len(rows), bool), []
    authors = pc.coalesce(relevant_rows["author"], relevant_rows["post_key"]).to_pylist()
    author_hashes[relevant] = [crc32(author.encode()) for author in authors]
    if detector == "sequential":
        hashed_texts = list(map(hash_shingles, relevant_rows["text"].to_pylist()))
        hashes = [shingle for shingles, _ in hashed_texts for shingle in shingles]
        shingle_counts[relevant] = [len(shingles) for shingles, _ in hashed_texts]
        long_mask[relevant] = [is_long for _, is_long in hashed_texts]
    offsets = np.concatenate([[0], shingle_counts.cumsum()]).astype(np.int32)
    topics = to_string_array(["earthquake"] * len(rows)) if detector == "ted" else rows["topic"]
    columns = [
        *rows.columns[:4],
        topics.take(from_numpy(np.arange(len(rows)), counted)),
        from_numpy((weights + sampled * SAMPLE_WEIGHT)[selected].astype(np.float32)),
        from_numpy(author_hashes),
        pa.ListArray.from_arrays(from_numpy(offsets), from_numpy(np.array(hashes, np.int64))),
        from_numpy(long_mask),
        to_string_array(_geocode_rows(rows, relevant)),
        rows["topic"].take(from_numpy(np.arange(len(rows)), weak)),
    ]
    return pa.Table.from_arrays(columns, INPUT_SCHEMA.names).cast(INPUT_SCHEMA)


def iter_posts(rows: pa.Table) -> Iterator[PostFeatures]:
    """Yield `rows`, which have `INPUT_SCHEMA`, sorted by timestamp and then by id."""
    rows = rows.sort_by([(name, "ascending") for name in ("created_at", "id", "post_key")])
    for batch in rows.to_batches(max_chunksize=65_536):
        created = (to_numpy(batch["created_at"].cast(TIMESTAMP_TYPE)) / 1e6).tolist()
        received = (to_numpy(batch["received_at"].cast(TIMESTAMP_TYPE)) / 1e6).tolist()
        keys, ids = batch["post_key"].to_pylist(), batch["id"].to_pylist()
        features = (batch[name].to_pylist() for name in INPUT_SCHEMA.names[4:])
        yield from map(PostFeatures, created, keys, ids, received, *features, strict=True)


def _mask_weak_signals(posts: pa.Table, topics: Sequence[str]) -> NDArray[np.bool_]:
    """A weak signal need not be first-hand: most landslides are known from a local report."""
    if not topics:
        return np.zeros(len(posts), bool)
    on_topic = to_numpy(pc.is_in(posts["topic"], value_set=to_string_array(topics)))
    scores = np.maximum(to_numpy(posts["informative"]), to_numpy(posts["firsthand"]))
    return np.asarray(on_topic & (scores >= _MIN_WEAK_CONFIDENCE) & ~to_numpy(posts["is_repost"]))


def _geocode_rows(rows: pa.Table, mask: NDArray[np.bool_]) -> list[str | None]:
    if not mask.any():
        return [None] * len(rows)
    from tocsin.places.post_geocoder import encode_location_candidates  # Numba is slow to import

    return encode_location_candidates(rows, mask)


def _compute_weights(posts: pa.Table, detector: DetectorName) -> NDArray[Any]:
    if detector == "ted":
        matched = pc.match_substring_regex(posts["text"], _TED_KEYWORDS, ignore_case=True)
        dropped = pc.or_(pc.match_substring_regex(posts["text"], _TED_EXCLUDED), posts["is_repost"])
        return np.where(to_numpy(matched) & ~to_numpy(dropped), 1, 0)
    on_topic = to_numpy(posts["topic"].is_valid())
    if detector == "paper":
        return np.where(on_topic & (to_numpy(posts["informative"]) >= 0.5), 1, 0)
    firsthand = to_numpy(posts["firsthand"])
    # Squared, since the baseline has mostly low scores and an onset mostly high ones.
    return np.where(on_topic & (firsthand >= _MIN_FIRSTHAND), firsthand**2, 0)
