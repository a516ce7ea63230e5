"""Maps normalized words to token ids, for both training and inference."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numba import njit
from numpy.typing import NDArray

from tocsin.text import normalization
from tocsin.text.character_classes import KIND_MASK, UNSPACED
from tocsin.text.normalization import HASH_MULTIPLIER, SPACE_CHAR, Bytes, CodePoints, Offsets

TokenIds = NDArray[np.int32]
Slots = NDArray[np.uint64]  # The top bits of a word's hash above its id, or 0 if empty.

# Max-pooling discards the post's length, which is informative, so the end token encodes it.
_LENGTH_BINS = (1, 2, 4, 7, 11, 16, 24)
SPECIAL_TOKENS = ("<pad>", "<unknown>", "<start>", *(f"<end{n}>" for n in (0, *_LENGTH_BINS)))
PAD_ID, UNKNOWN_ID, START_ID, END_ID = range(4)

MAX_VOCABULARY_SIZE = 1 << 22
_ID_BITS, _ID_MASK = np.uint64(22), np.uint64(MAX_VOCABULARY_SIZE - 1)
_HASH_SEED = np.uint64(0xCBF29CE484222325)
_MIN_SUBWORD_LENGTH, _MAX_SUBWORD_LENGTH = 4, 14


class TokenBatch(NamedTuple):
    """The token ids of several posts: those of post `n` are `ids[offsets[n] : offsets[n + 1]]`."""

    ids: TokenIds
    offsets: Offsets

    def split_by_post(self) -> list[TokenIds]:
        """Return the ids of each post."""
        return np.split(self.ids, self.offsets[1:])[:-1]


@dataclass(frozen=True)
class Vocabulary:
    """SPECIAL_TOKENS, then the words by descending frequency, and the `char_table` that folds them.

    An unknown word is split into the longest known words inside it. That finds the words in a
    hashtag, the stem of an inflected word, and the words of a script without spaces.
    """

    joined_words: str  # Each word is followed by a space.
    char_table: CodePoints
    joined_spellings: str = ""  # The words before folding. Inference does not use them.

    @classmethod
    def from_spellings(cls, spellings: Mapping[str, str], char_table: CodePoints) -> Vocabulary:
        """Return SPECIAL_TOKENS and the keys of `spellings`, which `char_table` has folded."""
        spellings = {**{token: token for token in SPECIAL_TOKENS}, **spellings}
        return cls(" ".join(spellings) + " ", char_table, " ".join(spellings.values()))

    @cached_property
    def spellings(self) -> list[str]:
        """The most frequent spelling of each id's word."""
        return self.joined_spellings.split(" ")

    @cached_property
    def words(self) -> list[str]:
        """The folded word of each id."""
        return self.joined_words.split(" ")[:-1]

    def __len__(self) -> int:
        return self.joined_words.count(" ")

    def tokenize(self, texts: pa.Array) -> TokenBatch:
        """Return the token ids of `texts`. A null is an empty post."""
        data, offsets = normalization.get_utf8_buffers(texts)
        ids = np.empty(offsets[-1] - offsets[0] + 2 * len(texts), np.int32)
        chars = normalization.allocate_char_buffer(offsets)
        id_offsets = _encode_texts(data, offsets, self.char_table, self._hash_slots, chars, ids)
        return TokenBatch(ids[: id_offsets[-1]], id_offsets)

    @cached_property
    def _hash_slots(self) -> Slots:
        slots = np.zeros(1 << (3 * len(self)).bit_length(), np.uint64)
        chars = np.frombuffer(self.joined_words.encode("utf-32-le"), np.uint32).copy()
        _insert_words(slots, chars, self.char_table)
        return slots


@njit(cache=True, forceinline=True)
def _hash_word(chars: CodePoints, start: int, end: int) -> np.uint64:
    word_hash = _HASH_SEED
    for index in range(start, end):
        word_hash = (word_hash ^ np.uint64(chars[np.uint64(index)])) * HASH_MULTIPLIER
    return word_hash


@njit(cache=True, forceinline=True)
def _find_slot(slots: Slots, word_hash: np.uint64) -> np.uint64:
    """Return the slot that holds `word_hash`, or the empty one that linear probing reaches."""
    mask = np.uint64(len(slots) - 1)
    slot = (word_hash >> np.uint64(40)) & mask
    while slots[slot] and (slots[slot] ^ word_hash) >> _ID_BITS:
        slot = (slot + np.uint64(1)) & mask
    return slot


@njit(cache=True, forceinline=True)
def _look_up_token(slots: Slots, chars: CodePoints, start: int, end: int) -> int:
    return int(np.int64(slots[_find_slot(slots, _hash_word(chars, start, end))] & _ID_MASK))


@njit(cache=True, forceinline=True)
def _collapse_repeated_chars(chars: CodePoints, start: int, end: int) -> int:
    """Collapse runs in place, so that an elongated word matches its entry. Return the new end."""
    new_end = start + 1
    for index in range(start + 1, end):
        if chars[index] != chars[new_end - 1]:
            chars[new_end] = chars[index]
            new_end += 1
    return new_end


@njit(cache=True, forceinline=True)
def _is_spaced_script(char: int, char_table: CodePoints) -> bool:
    """A few ideographs fold to characters beyond the end of `char_table`."""
    return bool(char < len(char_table) and char_table[char] & KIND_MASK != UNSPACED)


@njit(cache=True)
def _insert_words(slots: Slots, chars: CodePoints, char_table: CodePoints) -> None:
    ends = np.flatnonzero(chars == SPACE_CHAR)
    for collapse in (False, True):
        for token in range(len(SPECIAL_TOKENS), len(ends)):
            start, end = ends[token - 1] + 1, ends[token]
            if collapse and _is_spaced_script(chars[start], char_table):
                end = _collapse_repeated_chars(chars, start, end)
            word_hash = _hash_word(chars, start, end)
            slot = _find_slot(slots, word_hash)
            if not slots[slot]:
                slots[slot] = word_hash & ~_ID_MASK | np.uint64(token)


@njit(cache=True)
def _append_subwords(
    word: CodePoints, char_table: CodePoints, slots: Slots, ids: TokenIds, count: int
) -> int:
    """Append the known words inside the unknown `word` to `ids`, and return the new `count`."""
    initial_count, start, end, min_length = count, 0, len(word), 1
    if _is_spaced_script(word[0], char_table):
        end = _collapse_repeated_chars(word, 0, end)
        min_length = min(_MIN_SUBWORD_LENGTH, end)
    while start + min_length <= end:
        token, stop = 0, min(start + _MAX_SUBWORD_LENGTH, end) + 1
        while not token and stop > start + min_length:
            stop -= 1
            token = _look_up_token(slots, word, start, stop)
        if token:
            ids[count] = token
            count += 1
        start = stop if token else start + 1
    if count == initial_count:
        ids[count] = UNKNOWN_ID
        count += 1
    return count


@njit(cache=True, nogil=True)
def _encode_texts(
    data: Bytes, offsets: Offsets, table: CodePoints, slots: Slots, chars: CodePoints, ids: TokenIds
) -> Offsets:
    id_offsets = np.zeros(len(offsets), np.int64)
    count = 0
    for post in range(len(offsets) - 1):
        ids[count] = START_ID
        count += 1
        start = 0
        text = data[offsets[post] : offsets[post + 1]]
        for index in range(normalization.normalize_utf8(text, table, chars)):
            if chars[index] == SPACE_CHAR:
                token = _look_up_token(slots, chars, start, index)
                if token:
                    ids[count] = token
                    count += 1
                else:
                    count = _append_subwords(chars[start:index], table, slots, ids, count)
                start = index + 1
        ids[count] = END_ID
        for min_length in _LENGTH_BINS:
            ids[count] += count - id_offsets[post] - 1 >= min_length
        count += 1
        id_offsets[post + 1] = count
    return id_offsets
