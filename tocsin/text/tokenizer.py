"""Splits a text into hashed words with the byte offsets and case that normalization discards."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from tocsin.text import normalization
from tocsin.text.character_classes import DIGIT, IGNORABLE, KIND_BITS, LOWER, UNSPACED, UPPER
from tocsin.text.normalization import HASH_MULTIPLIER, Bytes, CodePoints, Offsets, is_link_start

WordArray = NDArray[np.int64]  # One row per word, with the WORD_ columns.
WordHashes = NDArray[np.uint64]  # One row per word: its hash, and HASH_MULTIPLIER ** its length.
WORD_START, WORD_END, WORD_LENGTH, WORD_FLAGS = range(4)
CAPITALIZED, HAS_LOWERCASE = 1, 2
CONTIGUOUS = 4  # Adjacent to the previous word: in a hashtag, or in a script without spaces.
SEPARATED = 8  # From the previous word, by a character that cannot occur inside a name.
SENTENCE_START, HASHTAG, CASELESS, IDEOGRAM, KATAKANA = 16, 32, 64, 128, 256
MAX_WORDS_PER_TEXT = 4096  # Later words are ignored.

_NAME_PUNCTUATION = tuple(map(ord, " -'’_.\u00a0"))
_SENTENCE_ENDS = tuple(map(ord, '.!?:"\n'))
_A, _H, _Z = b"ahz"
_FIRST_CASELESS, _LAST_CASELESS = 0x590, 0x1CFF


def fold_final_sigma(char_table: CodePoints) -> CodePoints:
    """Return a copy of `char_table` that folds "ς" to "σ", since both have the same upper case."""
    return np.where(char_table >> KIND_BITS == ord("ς"), char_table[ord("σ")], char_table)


@njit(cache=True, forceinline=True)
def extend_name_hash(key: np.uint64, word: int, words: WordArray, hashes: WordHashes) -> np.uint64:
    """Return `key` extended by row `word` of `words` and `hashes`. CONTIGUOUS words hash as one."""
    if not words[word, WORD_FLAGS] & CONTIGUOUS:
        key = (key + np.uint64(normalization.SPACE_CHAR)) * HASH_MULTIPLIER
    return np.uint64(key * hashes[word, 1] + hashes[word, 0])


@njit(cache=True, nogil=True)
def tokenize_with_offsets(
    text: Bytes, char_table: CodePoints, words: WordArray, hashes: WordHashes
) -> int:
    """Fill `words` and `hashes` from `text`, skipping links and mentions. Return the word count."""
    index = count = 0
    last_kind = -1  # Outside a word.
    next_flags: Any = SENTENCE_START | SEPARATED
    word_hash = power = np.uint64(0)
    while index < len(text):
        code_point: Any = np.int64(text[index])
        start = index
        index += 1
        if code_point == normalization.SPACE_CHAR:  # The most frequent separator needs no lookup.
            next_flags, last_kind = next_flags & ~HASHTAG, -1
            continue
        if code_point >= 0x80:
            code_point, index = normalization.decode_code_point(text, start)
        char, kind = normalization.look_up_char(code_point, char_table)
        if kind == IGNORABLE:
            if last_kind >= 0:
                words[count - 1, WORD_END] = index
            continue
        if not LOWER <= kind <= UNSPACED or (char == _H and is_link_start(text, start)):
            if char == _H:
                index = normalization.skip_link(text, index)
            elif char == normalization.MENTION_CHAR:
                index = normalization.skip_handle(text, index, char_table)
            next_flags |= (code_point not in _NAME_PUNCTUATION) * SEPARATED
            next_flags |= (char in _SENTENCE_ENDS) * SENTENCE_START
            next_flags = next_flags & ~HASHTAG | (char == normalization.HASHTAG_CHAR) * HASHTAG
            last_kind = -1
            continue
        camel_case = next_flags & HASHTAG and kind == UPPER and last_kind == LOWER
        kind_changed = (kind == DIGIT) != (last_kind == DIGIT) or UNSPACED in (kind, last_kind)
        if last_kind < 0 or camel_case or kind_changed:
            if count == len(words):
                break
            flags = next_flags | (last_kind >= 0) * CONTIGUOUS | (kind == UPPER) * CAPITALIZED
            if kind == UNSPACED:
                flags |= CASELESS | IDEOGRAM | (0x30A1 <= char <= 0x30FC) * KATAKANA
            elif _FIRST_CASELESS <= char <= _LAST_CASELESS:
                flags |= CASELESS
            words[count, WORD_START], words[count, WORD_LENGTH] = start, 0
            words[count, WORD_FLAGS] = flags
            word_hash, power = np.uint64(0), np.uint64(1)
            next_flags &= HASHTAG
            count += 1
        word_hash, power = (word_hash + np.uint64(char)) * HASH_MULTIPLIER, power * HASH_MULTIPLIER
        ascii_start = index
        while kind <= UPPER and index < len(text):  # Fast path: lower-case ASCII needs no folding.
            byte = text[np.uint64(index)]
            if byte < _A or byte > _Z or (byte == _H and is_link_start(text, index)):
                break
            word_hash = (word_hash + np.uint64(byte)) * HASH_MULTIPLIER
            power *= HASH_MULTIPLIER
            index, kind = index + 1, LOWER
        word = np.uint64(count - 1)
        hashes[word, 0], hashes[word, 1] = word_hash, power
        words[word, WORD_END] = index
        words[word, WORD_LENGTH] += 1 + index - ascii_start
        words[word, WORD_FLAGS] |= (kind == LOWER) * HAS_LOWERCASE
        last_kind = kind
    return count


@njit(cache=True)
def compute_name_hashes(
    data: Bytes, offsets: Offsets, char_table: CodePoints, max_words: int
) -> tuple[WordHashes, WordHashes, WordArray]:
    """Return, per name in `data`, the hashes of its word prefixes and of its words, and a summary.

    A summary is the word count (0 if over `max_words`), the letter count and all the words' flags.
    """
    prefix_hashes = np.zeros((len(offsets) - 1, max_words), np.uint64)
    word_hashes = np.zeros_like(prefix_hashes)
    summary = np.zeros((len(prefix_hashes), 3), np.int64)
    words, hashes = np.empty((max_words + 1, 4), np.int64), np.empty((max_words + 1, 2), np.uint64)
    for row in range(len(summary)):
        name = data[offsets[row] : offsets[row + 1]]
        word_count = tokenize_with_offsets(name, char_table, words, hashes)
        key = hashes[0, 0]
        for word in range(word_count if word_count <= max_words else 0):
            key = extend_name_hash(key, word, words, hashes) if word else key
            prefix_hashes[row, word], word_hashes[row, word] = key, hashes[word, 0]
            summary[row, 0] += 1
            summary[row, 1] += words[word, WORD_LENGTH]
            summary[row, 2] |= words[word, WORD_FLAGS]
    return prefix_hashes, word_hashes, summary
