"""Finds the gazetteer's names in texts, with the log-odds that each refers to a place."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from tocsin.columnar.cpu_prefetch import prefetch_row
from tocsin.places import context_words
from tocsin.places.context_words import FOLLOWS_PLACE, NAME_SUFFIX, PRECEDES_PLACE
from tocsin.places.gazetteer import BUCKET_BITS, MAX_NAME_WORDS, Floats, Ints
from tocsin.text import tokenizer
from tocsin.text.normalization import Bytes, CodePoints, Offsets
from tocsin.text.tokenizer import CAPITALIZED, CONTIGUOUS, SENTENCE_START, SEPARATED, WORD_FLAGS

WordArray = tokenizer.WordArray
MentionArray = NDArray[np.int64]  # One row per name. Its start and end are byte offsets.
MENTION_POST, MENTION_START, MENTION_END, MENTION_KEY, MENTION_FEATURES = range(5)

# What each context feature adds to a name's log-odds, in the order of the feature bits.
FEATURE_WEIGHTS = {
    "capitalized inside a sentence": 1.2,
    "in lower case, where other words are capitalized": -2.0,
    "in lower case, like all other words": -0.8,
    "after a PRECEDES_PLACE word": 1.8,
    "after the title of a storm or a person": -6.0,
    "before a FOLLOWS_PLACE or NAME_SUFFIX word": 1.2,
    "after another capitalized word": -1.8,
    "before another capitalized word": -1.8,
    "an entire hashtag": 0.5,
    "part of a hashtag": -0.3,
}
AFTER_TITLE, IN_HASHTAG = 1 << 4, 1 << 9
MIN_LOG_ODDS = -3.0  # A name above this is kept, since the resolver may raise its log-odds.
MAX_MENTIONS_PER_TEXT = 64

_WEIGHTS = np.array(list(FEATURE_WEIGHTS.values()))
_BUCKET_SHIFT, _DOT = np.uint64(64 - BUCKET_BITS), ord(".")
_CAPITAL_MASK = CAPITALIZED | SEPARATED | SENTENCE_START  # Only CAPITALIZED: it continues a name.


@njit(cache=True, forceinline=True)
def _find_key_slot(key: np.uint64, bucket_offsets: Ints, keys: NDArray[np.uint64]) -> int:
    bucket = np.int64(key >> _BUCKET_SHIFT)
    for slot in range(bucket_offsets[bucket], bucket_offsets[bucket + 1]):
        if keys[slot] == key:
            return slot
    return -1


@njit(cache=True, forceinline=True)
def _compute_feature_bits(
    words: WordArray, roles: Bytes, first: int, last: int, capital_share: float
) -> int:
    """Return the FEATURE_WEIGHTS bits of words `first` to `last`, or -1 if they are no name."""
    flags, after = words[first, WORD_FLAGS], words[last + 1, WORD_FLAGS]
    before = words[first - 1, WORD_FLAGS] if first else 0
    if flags & CONTIGUOUS and flags & before & tokenizer.KATAKANA:
        return -1
    if after & CONTIGUOUS and words[last, WORD_FLAGS] & after & tokenizer.KATAKANA:
        return -1
    use_case = capital_share < 0.6  # Case is uninformative in a headline or in all capitals.
    in_hashtag = flags & tokenizer.HASHTAG > 0
    is_partial = (flags | after) & CONTIGUOUS > 0 and not flags & tokenizer.IDEOGRAM
    is_lower = not flags & (CAPITALIZED | tokenizer.CASELESS) and not in_hashtag
    role_before = roles[first - 1] if first and (in_hashtag or not flags & SEPARATED) else 0
    has_suffix = not after & SEPARATED and roles[last + 1] & (FOLLOWS_PLACE | NAME_SUFFIX) > 0
    adjacent = not flags & (SEPARATED | SENTENCE_START) and not role_before & PRECEDES_PLACE
    return (
        (use_case and flags & CAPITALIZED > 0 and not flags & SENTENCE_START and not in_hashtag)
        | (is_lower and capital_share > 0) << 1
        | (is_lower and capital_share == 0) << 2
        | (role_before & PRECEDES_PLACE > 0) << 3
        | (role_before & context_words.PERSON_OR_STORM_TITLE > 0) << 4
        | has_suffix << 5
        | (use_case and adjacent and before & (CAPITALIZED | SENTENCE_START) == CAPITALIZED) << 6
        | (use_case and after & _CAPITAL_MASK == CAPITALIZED and not has_suffix) << 7
        | (in_hashtag and not is_partial) << 8
        | is_partial << 9
    )


@njit(cache=True, forceinline=True)
def _find_name_end(text: Bytes, words: WordArray, roles: Bytes, first: int, last: int) -> int:
    """Return the end offset, including the last dot of "U.S." or the suffix of "Orange County"."""
    end = int(words[last, tokenizer.WORD_END])
    if roles[last + 1] & NAME_SUFFIX and words[last + 1, WORD_FLAGS] & _CAPITAL_MASK == CAPITALIZED:
        return int(words[last + 1, tokenizer.WORD_END])
    is_initial = last > first and words[last, tokenizer.WORD_LENGTH] == 1 and end < len(text)
    return end + (is_initial and text[end] == _DOT)


@njit(cache=True, nogil=True)
def match_toponyms(
    data: Bytes,
    offsets: Offsets,
    char_table: CodePoints,
    bucket_offsets: Ints,
    keys: NDArray[np.uint64],
    key_roles: Bytes,
    key_log_odds: Floats,
    bias: float,
    mentions: MentionArray,
    log_odds: Floats,
) -> int:
    """Write the longest matches in `data` to `mentions` and `log_odds`, and return their count."""
    capacity = tokenizer.MAX_WORDS_PER_TEXT
    words, hashes = np.empty((capacity + 1, 4), np.int64), np.empty((capacity, 2), np.uint64)
    slots, roles = np.empty(capacity, np.int64), np.empty(capacity + 1, np.uint8)
    bigram_buckets = np.empty(capacity, np.int64)
    row = 0
    for post in range(len(offsets) - 1):
        text = data[offsets[post] : offsets[post + 1]]
        word_count = tokenizer.tokenize_with_offsets(text, char_table, words[:-1], hashes)
        words[word_count, WORD_FLAGS], roles[word_count] = SEPARATED, 0
        capital_count = upper_count = bigram_count = 0
        for word in range(word_count):
            slots[word] = _find_key_slot(hashes[word, 0], bucket_offsets, keys)
            roles[word] = key_roles[slots[word]] if slots[word] >= 0 else 0
            flags = words[word, WORD_FLAGS]
            capital_count += flags & (CAPITALIZED | SENTENCE_START) == CAPITALIZED
            upper_count += flags & (CAPITALIZED | tokenizer.HAS_LOWERCASE) == CAPITALIZED
        # Common words stay in the CPU cache. Bigrams do not, so they are prefetched together.
        for word in range(1, word_count):
            key = tokenizer.extend_name_hash(hashes[word - 1, 0], word, words, hashes)
            bigram_buckets[bigram_count] = key >> _BUCKET_SHIFT
            bigram_count += (slots[word - 1] >= 0) & (words[word, WORD_FLAGS] & SEPARATED == 0)
        for bigram in range(bigram_count):
            prefetch_row(bucket_offsets, bigram_buckets[bigram])
        for bigram in range(bigram_count):
            prefetch_row(keys, bucket_offsets[bigram_buckets[bigram]])
        first, row_limit = 0, row + MAX_MENTIONS_PER_TEXT
        while first < word_count and row < row_limit:
            key, slot, last, next_first = hashes[first, 0], slots[first], first, first + 1
            has_lowercase, matched = 0, False
            while True:
                has_lowercase |= words[last, WORD_FLAGS] & tokenizer.HAS_LOWERCASE
                if slot >= 0 and key_log_odds[slot] > -np.inf:
                    capital_share = capital_count / (word_count + 1)
                    features = _compute_feature_bits(words, roles, first, last, capital_share)
                    score = key_log_odds[slot] + bias
                    for bit in range(len(_WEIGHTS)):
                        score += _WEIGHTS[bit] * (features >> bit & 1)
                    is_abbreviation = key_roles[slot] & context_words.ABBREVIATION
                    if is_abbreviation and (has_lowercase or upper_count > word_count / 2 + 1):
                        features = -1
                    if features >= 0 and (score > MIN_LOG_ODDS or features & AFTER_TITLE):
                        end = _find_name_end(text, words, roles, first, last)
                        start = words[first, tokenizer.WORD_START]
                        mentions[row, MENTION_POST], mentions[row, MENTION_KEY] = post, slot
                        mentions[row, MENTION_START] = offsets[post] + start
                        mentions[row, MENTION_END] = offsets[post] + end
                        mentions[row, MENTION_FEATURES], log_odds[row] = features, score
                        matched, next_first = True, last + 1
                last += 1
                flags = words[last, WORD_FLAGS]
                # The index has the word prefixes of each name, but not those of its hashtag form.
                joined = flags & CONTIGUOUS and not flags & tokenizer.IDEOGRAM
                if flags & SEPARATED or last - first == MAX_NAME_WORDS or (slot < 0 and not joined):
                    break
                key = tokenizer.extend_name_hash(key, last, words, hashes)
                slot = _find_key_slot(key, bucket_offsets, keys)
            row, first = row + matched, next_first
    return row
