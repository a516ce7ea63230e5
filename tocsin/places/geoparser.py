"""Finds the place names (toponyms) in texts and resolves them to gazetteer entries."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tocsin.columnar.conversion import combine_chunks, from_numpy, to_string_array
from tocsin.places import toponym_matcher as matcher
from tocsin.places.gazetteer import PLACE_KINDS, Floats, Ints
from tocsin.places.gazetteer_loader import load_gazetteer
from tocsin.places.toponym_matcher import MENTION_END, MENTION_FEATURES, MENTION_POST, MENTION_START
from tocsin.places.toponym_resolver import WINDOW_SIZE, apply_recent_usage, resolve_toponyms
from tocsin.text.normalization import Bytes, Offsets, get_utf8_buffers


class ToponymMatches(NamedTuple):
    """The toponyms in `text_bytes`, in text order. The other arrays have one row per toponym."""

    text_bytes: Bytes
    mentions: matcher.MentionArray
    log_odds: Floats
    place_indices: Ints  # The best candidates, padded with -1.
    scores: Floats


class Geoparser:
    """Finds and resolves toponyms. With `use_recent_context`, earlier posts disambiguate them."""

    def __init__(self, *, use_recent_context: bool = False) -> None:
        self.gazetteer = load_gazetteer()
        self._window = np.zeros(WINDOW_SIZE + 1, np.int32)
        area_count = int(self.gazetteer.district.max()) + 1 if use_recent_context else 0
        self._area_counts = np.zeros(area_count, np.int32)
        self._usage = np.zeros(len(self.gazetteer.keys), np.float32) if use_recent_context else None

    def find_toponyms(self, texts: pa.Array | pa.ChunkedArray, bias: float = 0) -> ToponymMatches:
        """Return the toponyms in `texts`. `bias` is added to the log-odds of each name."""
        index = self.gazetteer
        data, offsets = get_utf8_buffers(combine_chunks(texts))
        capacity = (offsets[-1] - offsets[0]) // 2 + 1  # A name has at least two letters.
        mentions, log_odds = np.empty((capacity, 5), np.int64), np.empty(capacity, np.float32)
        key_arrays = index.char_table, index.bucket_offsets, index.keys, index.roles, index.log_odds
        count = matcher.match_toponyms(data, offsets, *key_arrays, float(bias), mentions, log_odds)
        mentions, log_odds = mentions[:count], log_odds[:count]
        if self._usage is not None:
            apply_recent_usage(mentions, log_odds, index.log_odds, self._usage)
        areas = index.kind, index.country, index.district, self._window, self._area_counts
        arrays = index.candidate_offsets, index.candidates, index.priors, *areas
        places, scores, log_odds = resolve_toponyms(mentions, log_odds, *arrays)
        rows = np.flatnonzero(log_odds > 0)
        return ToponymMatches(data, mentions[rows], log_odds[rows], places[rows], scores[rows])

    def list_named_places(self, texts: pa.Array | pa.ChunkedArray) -> pa.ListArray:
        """Return a list of `text, name, country, lat, lon, kind, radius_km` for each of `texts`."""
        return self.matches_to_list_array(self.find_toponyms(texts), len(texts))

    def matches_to_list_array(self, matches: ToponymMatches, post_count: int) -> pa.ListArray:
        """Return the `matches` of `post_count` posts in the format of `list_named_places`."""
        # "#NapaQuake" labels the event, so it is listed only if the post has no other toponym.
        plain = matches.mentions[:, MENTION_FEATURES] & matcher.IN_HASHTAG == 0
        has_plain = np.bincount(matches.mentions[plain, MENTION_POST], minlength=post_count) > 0
        mask = plain | ~has_plain[matches.mentions[:, MENTION_POST]]
        mentions, places = matches.mentions[mask], matches.place_indices[mask, 0]
        fields = {
            "text": _slice_strings(matches.text_bytes, mentions[:, [MENTION_START, MENTION_END]]),
            **self.gazetteer.get_names_and_countries(from_numpy(places)),
            "lat": from_numpy(round_coordinates(self.gazetteer.lat[places])),
            "lon": from_numpy(round_coordinates(self.gazetteer.lon[places])),
            "kind": to_string_array(PLACE_KINDS).take(from_numpy(self.gazetteer.kind[places])),
            "radius_km": from_numpy(self.gazetteer.radius_km[places].round().astype(float)),
        }
        offsets = mentions[:, MENTION_POST].searchsorted(np.arange(post_count + 1)).astype(np.int32)
        structs = pa.StructArray.from_arrays(list(fields.values()), list(fields))
        return pa.ListArray.from_arrays(from_numpy(offsets), structs)


def round_coordinates(degrees: Floats) -> NDArray[np.float64]:
    """Return `degrees` as float64, without the representation error of float32."""
    return degrees.astype(float).round(4)


def _slice_strings(data: Bytes, byte_ranges: Offsets) -> pa.Array:
    """Split `data` at the start and end of each of `byte_ranges`, and take every second piece."""
    offsets = np.append(0, byte_ranges)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    pieces = pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)
    return pieces.take(from_numpy(np.arange(1, len(offsets), 2))).cast(pa.string())
