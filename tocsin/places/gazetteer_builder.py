"""Builds the gazetteer's arrays, with the log-odds that each name refers to a place."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from wordfreq import get_frequency_list

from tocsin.columnar.conversion import to_string_array
from tocsin.places.context_words import ABBREVIATION, CONTEXT_WORDS
from tocsin.places.gazetteer import BUCKET_BITS, MAX_NAME_WORDS, TOWN, Gazetteer
from tocsin.places.gazetteer_data import PlaceRecord, load_place_records
from tocsin.text import tokenizer
from tocsin.text.character_classes import build_char_table
from tocsin.text.normalization import CodePoints, get_utf8_buffers
from tocsin.text.tokenizer import CASELESS, HAS_LOWERCASE, IDEOGRAM

Array = NDArray[Any]

_LANGUAGES = "ar de en es fil fr hi id it ja ko pt ru tr zh".split()  # noqa: SIM905
_MAX_CANDIDATES_PER_KEY = 32
_TOWN_ALIAS_PENALTY, _ALIAS_PENALTY, _MIN_HASHTAG_PRIOR = 1.2, 0.5, 4.3
_UNLISTED_ZIPF = 2.0  # wordfreq's small lists end at 3.
_PREFIX_VARIANTS = {"Saint": "St", "St": "Saint", "St.": "Saint", "Fort": "Ft", "Mount": "Mt"}


def build_gazetteer() -> Gazetteer:
    """Read the data packages and index them."""
    table = tokenizer.fold_final_sigma(build_char_table())
    places = sorted(load_place_records(), key=lambda place: place.lat)
    names, name_places, name_priors = zip(*_generate_name_variants(places), strict=True)
    prefix_keys, word_keys, summary = _hash_names(names, table)
    word_counts, letter_counts, flags = summary.T
    name_keys = prefix_keys[np.arange(len(names)), word_counts - 1]
    priors = np.array(name_priors, np.float32)
    is_upper = flags & (HAS_LOWERCASE | CASELESS) == 0
    min_letters = np.where(is_upper | (flags & IDEOGRAM > 0), 2, 3)
    usable = (word_counts > 0) & (letter_counts >= min_letters)
    zipf = _compute_zipf_frequencies(name_keys, word_keys, summary, table)
    log_odds = _compute_log_odds(priors, zipf, summary, is_upper)

    cues = {role: _hash_names(text.split(), table)[0][:, 0] for role, text in CONTEXT_WORDS.items()}
    keys = np.sort(np.concatenate([prefix_keys[prefix_keys > 0], *cues.values()]))
    keys = keys[np.append(True, keys[1:] != keys[:-1])]
    order = np.flatnonzero(usable)[np.lexsort((-priors[usable], name_keys[usable]))]
    slots = keys.searchsorted(name_keys[order])
    candidates = np.array(name_places, np.int32)[order]
    # A place may have the same key twice: from a name with accents and one without.
    rows = np.sort(np.unique(slots * len(places) + candidates, return_index=True)[1])
    ranks = np.arange(len(rows)) - slots[rows].searchsorted(slots[rows])
    rows = rows[ranks < _MAX_CANDIDATES_PER_KEY]
    order, slots, candidates = order[rows], slots[rows], candidates[rows]

    best = np.append(True, slots[1:] != slots[:-1])
    roles, key_log_odds = np.zeros(len(keys), np.uint8), np.full(len(keys), -np.inf, np.float32)
    key_log_odds[slots[best]] = log_odds[order[best]]
    roles[slots[best]] = is_upper[order[best]] * ABBREVIATION
    for role, cue_keys in cues.items():
        roles[keys.searchsorted(cue_keys)] |= role
        key_log_odds[keys.searchsorted(cue_keys)] = -np.inf
    buckets = (keys >> np.uint64(64 - BUCKET_BITS)).astype(np.int64)
    index = table, _compute_offsets(buckets, 1 << BUCKET_BITS), keys, roles, key_log_odds
    candidate_columns = _compute_offsets(slots, len(keys)), candidates, priors[order]
    gazetteer = Gazetteer(*index, *candidate_columns, *_build_place_columns(places))
    for array in gazetteer:
        array.flags.writeable = False  # As when memory-mapped, so that Numba compiles once.
    return gazetteer


def _generate_name_variants(places: Sequence[PlaceRecord]) -> Iterator[tuple[str, int, float]]:
    """Yield each spelling of each of `places`, with the place's index and the spelling's prior."""
    for index, place in enumerate(places):
        prior = place.log_population
        alias_prior = prior - (_TOWN_ALIAS_PENALTY if place.kind == TOWN else _ALIAS_PENALTY)
        for name in place.names:
            yield name, index, prior
            prefix, _, rest = name.partition(" ")
            if rest and prefix in _PREFIX_VARIANTS:
                yield f"{_PREFIX_VARIANTS[prefix]} {rest}", index, prior
            if prior >= _MIN_HASHTAG_PRIOR and " " in name:
                yield name.replace(" ", ""), index, prior  # As in a hashtag.
            if place.kind != TOWN and not name.isupper():
                yield f"{name}s", index, alias_prior  # A possessive without its apostrophe.
        for name in place.alternate_names:
            # A name in a non-Latin script does not compete with the town's primary name.
            yield name, index, alias_prior if name[:1] < "\u0370" else prior - _ALIAS_PENALTY
            if place.kind != TOWN and " " in name:
                yield name.replace(" ", ""), index, alias_prior


def _hash_names(names: Sequence[str], table: CodePoints) -> tuple[Array, Array, Array]:
    data, offsets = get_utf8_buffers(to_string_array(names))
    return tokenizer.compute_name_hashes(data, offsets, table, MAX_NAME_WORDS)


def _compute_zipf_frequencies(keys: Array, word_keys: Array, summary: Array, table: Array) -> Array:
    """Return each name's log10 frequency per billion words, in the language that uses it most."""
    frequencies = [
        (word, 9 - centibels / 100)
        for language in _LANGUAGES
        for centibels, words in enumerate(get_frequency_list(language, "small"))
        for word in words
    ]
    words, zipfs = zip(*sorted(frequencies, key=lambda pair: -pair[1]), strict=True)
    prefix_keys, _, word_summary = _hash_names(words, table)
    listed_keys = prefix_keys[np.arange(len(words)), word_summary[:, 0] - 1]
    listed_keys, first_rows = np.unique(listed_keys, return_index=True)
    max_zipfs = np.array(zipfs)[first_rows]

    def look_up_zipf(query_keys: Array) -> Array:
        rows = np.minimum(listed_keys.searchsorted(query_keys), len(listed_keys) - 1)
        return np.where(listed_keys[rows] == query_keys, max_zipfs[rows], _UNLISTED_ZIPF)

    zipf = look_up_zipf(keys)
    # A phrase is rarer than its rarest word.
    phrases = np.flatnonzero((summary[:, 0] > 1) & (summary[:, 2] & IDEOGRAM == 0))
    parts = word_keys[phrases]
    min_zipf = np.where(parts > 0, look_up_zipf(parts), np.inf).min(axis=1)
    zipf[phrases] = np.maximum(min_zipf - 1.2 * (summary[phrases, 0] - 1), _UNLISTED_ZIPF)
    return zipf


def _compute_log_odds(prior: Array, zipf: Array, summary: Array, is_upper: Array) -> Array:
    """A name that is more frequent than its place's population explains is mostly a common word."""
    word_counts, letter_counts, flags = summary.T
    is_ideographic = flags & IDEOGRAM > 0
    excess = np.maximum(zipf - (prior - 1.5), 0)
    short = np.where(is_ideographic, letter_counts <= 2, (letter_counts <= 4) & ~is_upper)
    phrase = (word_counts > 1) & ~is_ideographic
    # A long word in no frequency list is a name, however small its place. Disasters strike those.
    rare = ((zipf <= _UNLISTED_ZIPF) & (word_counts == 1)) * np.clip((letter_counts - 5) / 3, 0, 1)
    return np.asarray(0.7 * (prior - 5) - 1.7 * excess - 0.8 * short + 1.0 * phrase + 2.0 * rare)


def _compute_offsets(group_ids: Array, group_count: int) -> Array:
    return np.append(0, np.bincount(group_ids, minlength=group_count).cumsum()).astype(np.int32)


def _build_place_columns(places: Sequence[PlaceRecord]) -> Iterator[Array]:
    names, countries, kinds, *float_columns, districts, _, _ = zip(*places, strict=True)
    yield from (np.array(column, np.float32) for column in float_columns)
    yield np.array(kinds, np.uint8)
    area_ids = {area: index for index, area in enumerate(dict.fromkeys(countries + districts))}
    for areas in (countries, districts):
        yield np.array([area_ids[area] for area in areas], np.int32)
    codes = "".join(code or "ZZ" for code in countries)
    yield np.frombuffer(codes.encode(), np.uint8).reshape(-1, 2)
    name_bytes, name_offsets = get_utf8_buffers(to_string_array(names))
    yield from (name_offsets.astype(np.int32), name_bytes)
