"""Disambiguates toponyms by population, by the post's other toponyms, and by recent posts."""

from math import sqrt

import numpy as np
from numba import njit

from tocsin.places.gazetteer import COUNTRY, REGION, Floats, Ints
from tocsin.places.toponym_matcher import MENTION_KEY, MENTION_POST, MentionArray
from tocsin.text.normalization import Bytes

MAX_CANDIDATES = 3  # Per toponym.
WINDOW_SIZE = 256  # The number of recent unambiguous toponyms that form the context.

# What another toponym in the post adds to a candidate's log10 score.
_IN_REGION, _IN_COUNTRY, _SAME_DISTRICT, _SAME_COUNTRY = 4.0, 3.0, 2.5, 1.0
_MAX_CONTEXT_BONUS, _MIN_WINDOW_COUNT = 1.8, 32  # The bonus applies to country and to district.
_MIN_UNAMBIGUOUS_MARGIN, _MAX_NEIGHBORS = 1.0, 4
_BASELINE_EVIDENCE, _USAGE_SMOOTHING_MENTIONS = 0.7, 5
_LOG_ODDS_PER_SUPPORT = 0.4


@njit(cache=True, nogil=True)
def resolve_toponyms(
    mentions: MentionArray,
    log_odds: Floats,
    offsets: Ints,
    candidates: Ints,
    priors: Floats,
    kind: Bytes,
    country: Ints,
    district: Ints,
    window: Ints,
    area_counts: Ints,
) -> tuple[Ints, Floats, Floats]:
    """Return the best places (or -1) of each of `mentions`, their scores, and updated `log_odds`.

    `window` is a ring buffer of places, then a counter. `area_counts` counts them by country and
    district. Both are updated after each post. If `area_counts` is empty, posts are independent.
    """
    places = np.full((len(mentions), MAX_CANDIDATES), -1, np.int32)
    scores = np.full((len(mentions), MAX_CANDIDATES), -np.inf, np.float32)
    new_log_odds, unambiguous = log_odds.copy(), np.empty(len(mentions), np.int32)
    start = 0
    while start < len(mentions):
        post, stop = mentions[start, MENTION_POST], start + 1
        while stop < len(mentions) and mentions[stop, MENTION_POST] == post:
            stop += 1
        window_count = max(min(window[WINDOW_SIZE], WINDOW_SIZE), _MIN_WINDOW_COUNT)
        for row in range(start, stop):
            key = mentions[row, MENTION_KEY]
            best_score = second_score = -np.inf
            for candidate in range(offsets[key], offsets[key + 1]):
                place, support = candidates[candidate], 0.0
                for other_row in range(start, stop):
                    other_key = mentions[other_row, MENTION_KEY]
                    if other_key == key or log_odds[other_row] < -1:
                        continue
                    first = offsets[other_key]
                    for index in range(first, min(offsets[other_key + 1], first + _MAX_NEIGHBORS)):
                        neighbor = candidates[index]
                        if neighbor == place or country[neighbor] != country[place]:
                            continue
                        bonus = _IN_COUNTRY if kind[neighbor] == COUNTRY else _SAME_COUNTRY
                        if district[neighbor] == district[place]:
                            bonus = _IN_REGION if kind[neighbor] == REGION else _SAME_DISTRICT
                        support = max(support, bonus - priors[first] + priors[index])
                # Only a post's own evidence enters the window, or an error would reinforce itself.
                own_score = priors[candidate] + support
                if own_score > best_score:
                    best_score, second_score, unambiguous[row] = own_score, best_score, place
                else:
                    second_score = max(second_score, own_score)
                if len(area_counts):
                    for area in (country[place], district[place]):
                        support += _MAX_CONTEXT_BONUS * sqrt(area_counts[area] / window_count)
                score, rank = priors[candidate] + support, MAX_CANDIDATES
                while rank and score > scores[row, rank - 1]:
                    rank -= 1
                    if rank + 1 < MAX_CANDIDATES:
                        places[row, rank + 1] = places[row, rank]
                        scores[row, rank + 1] = scores[row, rank]
                if rank < MAX_CANDIDATES:
                    places[row, rank], scores[row, rank] = place, score
            new_log_odds[row] += _LOG_ODDS_PER_SUPPORT * (scores[row, 0] - priors[offsets[key]])
            if best_score - second_score < _MIN_UNAMBIGUOUS_MARGIN or log_odds[row] < 0:
                unambiguous[row] = -1
        for row in range(start, stop if len(area_counts) else start):
            if unambiguous[row] >= 0:
                _add_to_window(unambiguous[row], country, district, window, area_counts)
        start = stop
    return places, scores, new_log_odds


@njit(cache=True, nogil=True)
def apply_recent_usage(
    mentions: MentionArray, log_odds: Floats, key_log_odds: Floats, usage: Floats
) -> None:
    """Add `usage`, each key's moving average of context evidence, to `log_odds`, and update it.

    So "Florence" is a storm after "Hurricane Florence", and a village is a place after "in" it.
    """
    for row in range(len(mentions)):
        key = mentions[row, MENTION_KEY]
        evidence = log_odds[row] - key_log_odds[key]
        log_odds[row] += usage[key]
        usage[key] += (evidence - _BASELINE_EVIDENCE - usage[key]) / _USAGE_SMOOTHING_MENTIONS


@njit(cache=True, forceinline=True)
def _add_to_window(place: int, country: Ints, district: Ints, window: Ints, counts: Ints) -> None:
    counter = window[WINDOW_SIZE]
    evicted = np.int64(window[counter % WINDOW_SIZE])
    for index, change in ((evicted, -np.int64(counter >= WINDOW_SIZE)), (np.int64(place), 1)):
        counts[country[index]] += change
        counts[district[index]] += change * (district[index] != country[index])
    window[counter % WINDOW_SIZE] = place
    window[WINDOW_SIZE] = counter + 1 if counter + 1 < 2 * WINDOW_SIZE else WINDOW_SIZE
