"""Extracts the terms of texts in any language, with no dictionary and no list of stop words.

Case and accents are folded, and links, mentions and numbers are dropped. A hashtag yields its
parts and itself. A script without spaces yields overlapping character n-grams.
"""

from collections import Counter
from functools import cache
from itertools import takewhile
from typing import Any

import numpy as np
import pyarrow as pa
from numba import njit

from tocsin.columnar.conversion import combine_chunks, from_numpy, to_numpy, to_string_array
from tocsin.discovery.bag_of_words import BagOfWords, Int64Array
from tocsin.text import tokenizer
from tocsin.text.character_classes import KIND_MASK, UNSPACED, load_char_table
from tocsin.text.normalization import HASH_MULTIPLIER, Bytes, CodePoints, get_utf8_buffers
from tocsin.text.tokenizer import CONTIGUOUS, HASHTAG, IDEOGRAM, KATAKANA, WORD_FLAGS, WordArray

_MAX_TOKENS = 512  # per text; the remainder is ignored
MAX_TERMS_PER_TEXT = 2 * _MAX_TOKENS  # a token starts at most one word and one hashtag
SHORT_TEXT_TERMS = 5  # texts this short match without being copies: many just write "Temblor"
SPELLING_SAMPLE_SIZE = 60  # the occurrences of a term that determine its displayed spelling
_MIN_CONTEXT_SHARE = 0.8  # of them, that must have the same context for an n-gram to be extended
_MAX_CONTEXT_BYTES, _MAX_TERM_BYTES = 24, 120
_ZERO, _NINE = b"09"
_CJK_LEAD_BYTE = 0xE3  # that of kana; those of Thai, Lao, Myanmar and Khmer are lower


class TokenizedTexts(BagOfWords):
    """The terms of `texts`, with the byte range of each entry in `term_spans`."""

    def __init__(self, texts: pa.Array) -> None:
        buffers = self.text_bytes, self.text_offsets = get_utf8_buffers(texts)
        offsets, hashes, self.term_spans = _extract_terms(*buffers, _load_folding_table())
        encoded = from_numpy(hashes).dictionary_encode()
        super().__init__(offsets, to_numpy(encoded.indices), to_numpy(encoded.dictionary))

    def compute_near_duplicate_keys(self, first_row: int = 0) -> Int64Array:
        """Hash the first terms, as reposts are truncated. Number short texts from `first_row`."""
        keys = first_row + np.arange(len(self))
        long_rows = np.flatnonzero(np.diff(self.row_offsets) > SHORT_TEXT_TERMS + 1)
        repost_hash = tokenize_texts(to_string_array(["RT"])).term_hashes[0]
        starts = self.row_offsets[long_rows]
        starts += self.term_hashes[self.term_ids[starts]] == repost_hash
        hashes = np.zeros(len(long_rows), np.uint64)
        for index in range(SHORT_TEXT_TERMS + 1):
            hashes = (hashes + self.term_hashes[self.term_ids[starts + index]]) * HASH_MULTIPLIER
        keys[long_rows] = hashes.view(np.int64)
        return keys

    def find_common_spelling(self, entries: Int64Array) -> str:
        """Return the most common spelling at `entries`. An n-gram is extended to its phrase."""
        starts, ends = self.term_spans[sample_evenly(entries, SPELLING_SAMPLE_SIZE)].T
        [(term, _)] = Counter(map(str.lower, self._decode_spans(starts, ends))).most_common(1)
        if not is_unspaced_script(term[0]):
            return term
        next_rows = self.text_offsets.searchsorted(starts, "right")
        context_starts = np.maximum(starts - _MAX_CONTEXT_BYTES, self.text_offsets[next_rows - 1])
        context_ends = np.minimum(ends + _MAX_CONTEXT_BYTES, self.text_offsets[next_rows])
        reversed_contexts = [text[::-1] for text in self._decode_spans(context_starts, starts)]
        suffix = _find_common_prefix(self._decode_spans(ends, context_ends))
        return _find_common_prefix(reversed_contexts)[::-1] + term + suffix

    def _decode_spans(self, starts: Int64Array, ends: Int64Array) -> list[str]:
        spans = map(slice, starts.tolist(), ends.tolist(), strict=True)
        return [self.text_bytes[span].tobytes().decode(errors="ignore") for span in spans]


def tokenize_texts(texts: pa.Array | pa.ChunkedArray) -> TokenizedTexts:
    """Return the terms of `texts`."""
    return TokenizedTexts(combine_chunks(texts.cast(pa.large_string())))


def sample_evenly(rows: Int64Array, max_count: int) -> Int64Array:
    """Return at most `max_count` of `rows`, at a constant stride."""
    return rows[:: -(-len(rows) // max_count)]


def is_unspaced_script(char: str) -> bool:
    """Return whether `char` belongs to a script that is written without spaces."""
    table = load_char_table()
    return ord(char) < len(table) and bool(table[ord(char)] & KIND_MASK == UNSPACED)


@cache
def _load_folding_table() -> CodePoints:
    return tokenizer.fold_final_sigma(load_char_table())


def _find_common_prefix(texts: list[str]) -> str:
    """Return the longest prefix in an unspaced script that most of `texts` share."""
    texts, min_count = sorted(texts), max(int(_MIN_CONTEXT_SHARE * len(texts)), 2)
    prefixes = []
    for text, other in zip(texts, texts[min_count - 1 :], strict=False):
        prefixes.append(text[: sum(takewhile(bool, map(str.__eq__, text, other, strict=False)))])
    longest = max(prefixes, key=len, default="")
    return "".join(takewhile(is_unspaced_script, longest))


@njit(cache=True, nogil=True)
def _extract_terms(
    data: Bytes, offsets: Int64Array, folding_table: CodePoints
) -> tuple[Int64Array, tokenizer.WordHashes, Int64Array]:
    row_offsets = np.zeros(len(offsets), np.int64)
    keys: Any = np.empty(MAX_TERMS_PER_TEXT + (offsets[-1] - offsets[0]) // 6, np.uint64)
    spans: Any = np.empty((len(keys), 2), np.int64)
    tokens, hashes = np.empty((_MAX_TOKENS, 4), np.int64), np.empty((_MAX_TOKENS, 2), np.uint64)
    size = 0
    for post in range(len(offsets) - 1):
        if size + MAX_TERMS_PER_TEXT > len(keys):
            keys, spans = np.concatenate((keys, keys)), np.concatenate((spans, spans))
        text = data[offsets[post] : offsets[post + 1]]
        count = tokenizer.tokenize_with_offsets(text, folding_table, tokens, hashes)
        for first in range(count):
            start = tokens[first, tokenizer.WORD_START]
            word_end = _find_word_end(first, count, tokens, text[start])
            for last in (word_end, _find_hashtag_end(first, count, tokens)):
                if last < 0 or tokens[last, tokenizer.WORD_END] - start > _MAX_TERM_BYTES:
                    continue
                key = hashes[first, 0]
                for index in range(first + 1, last + 1):
                    key = tokenizer.extend_name_hash(key, index, tokens, hashes)
                is_duplicate = False
                for entry in range(row_offsets[post], size):
                    is_duplicate |= keys[entry] == key
                if not is_duplicate:
                    keys[size] = key
                    spans[size, 0] = offsets[post] + start
                    spans[size, 1] = offsets[post] + tokens[last, tokenizer.WORD_END]
                    size += 1
        row_offsets[post + 1] = size
    return row_offsets, keys[:size].copy(), spans[:size].copy()


@njit(cache=True)
def _find_word_end(first: int, count: int, tokens: WordArray, lead_byte: int) -> int:
    """Return the last token of the word that starts at the token `first`, or -1 if none does."""
    flags = tokens[first, WORD_FLAGS]
    if not flags & IDEOGRAM:
        is_number = _ZERO <= lead_byte <= _NINE
        return first if tokens[first, tokenizer.WORD_LENGTH] > 1 and not is_number else -1
    if flags & KATAKANA:  # a run of katakana is one word
        if flags & CONTIGUOUS and tokens[first - 1, WORD_FLAGS] & KATAKANA:
            return -1
        last = _find_run_end(first, count, tokens, KATAKANA)
        return last if last > first else -1
    # Two ideograms or syllables carry about as much information as four Thai letters.
    last = first + (1 if lead_byte >= _CJK_LEAD_BYTE else 3)
    return last if _find_run_end(first, min(count, last + 1), tokens, IDEOGRAM) == last else -1


@njit(cache=True)
def _find_hashtag_end(first: int, count: int, tokens: WordArray) -> int:
    """Return the last token of the multi-token hashtag that starts at `first`, or -1."""
    if tokens[first, WORD_FLAGS] & (HASHTAG | CONTIGUOUS) != HASHTAG:
        return -1
    last = _find_run_end(first, count, tokens, HASHTAG)
    return last if last > first else -1


@njit(cache=True)
def _find_run_end(first: int, count: int, tokens: WordArray, flag: int) -> int:
    last, mask = first, flag | CONTIGUOUS
    while last + 1 < count and tokens[last + 1, WORD_FLAGS] & mask == mask:
        last += 1
    return last
