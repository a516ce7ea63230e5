"""Normalizes UTF-8 to space-separated words, with the primitives that every tokenizer shares."""

from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numba import njit
from numpy.typing import NDArray

from tocsin.columnar.conversion import combine_chunks
from tocsin.text import character_classes as classes
from tocsin.text.character_classes import DIGIT, KIND_MASK, LOWER, SPACE, SYMBOL, UNSPACED, UPPER

Bytes = NDArray[np.uint8]
CodePoints = NDArray[np.uint32]
Offsets = NDArray[np.int64]  # Item `n` spans `offsets[n] : offsets[n + 1]`.

HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
# A link becomes "/", which is otherwise dropped, and a mention becomes "@".
SPACE_CHAR, LINK_CHAR, MENTION_CHAR, HASHTAG_CHAR = map(ord, " /@#")
_HTTP = tuple(b"http")
_COLON, _S, _UNDERSCORE, _AMPERSAND, _SEMICOLON = b":s_&;"
_MAX_LETTER_RUN, _MAX_DIGIT_RUN = 2, 4


def get_utf8_buffers(texts: pa.Array | pa.ChunkedArray) -> tuple[Bytes, Offsets]:
    """Return the bytes of `texts`, not copied, and their offsets. A null is an empty text."""
    if texts.null_count:
        texts = texts.fill_null("")
    texts = combine_chunks(texts.cast(pa.large_string()))
    _, offset_buffer, data_buffer = texts.buffers()
    data = np.frombuffer(data_buffer or b"", np.uint8)
    data.flags.writeable = False  # One array type, so that Numba compiles once.
    return data, np.frombuffer(offset_buffer, np.int64)[texts.offset :][: len(texts) + 1].copy()


def split_normalized_words(texts: pa.Array, char_table: CodePoints) -> list[list[str]]:
    """Return the words of each of `texts`, folded by `char_table`."""
    data, offsets = get_utf8_buffers(texts)
    chars = allocate_char_buffer(offsets)
    sizes = (normalize_utf8(data[start:end], char_table, chars) for start, end in pairwise(offsets))
    return [chars[:size].tobytes().decode("utf-32-le").split() for size in sizes]


def allocate_char_buffer(offsets: Offsets) -> CodePoints:
    """Return an output buffer for `normalize_utf8` that fits the longest text in `offsets`."""
    return np.empty(2 * int(np.diff(offsets).max(initial=0)) + 2, np.uint32)


@njit(cache=True, nogil=True)
def normalize_utf8(text: Bytes, char_table: CodePoints, chars: CodePoints) -> int:
    """Write the words of `text` to `chars`, each followed by a space, and return the length.

    `char_table` folds case, accents and digits. "nooooo" becomes "noo" and "!!!" becomes "!".
    """
    index = size = run_length = 0
    last_char, last_kind = SPACE_CHAR, SPACE
    in_hashtag = False
    while index < len(text):
        code_point: Any = np.int64(text[np.uint64(index)])
        start = index
        index += 1
        if code_point >= 0x80:
            code_point, index = decode_code_point(text, start)
        char, cased_kind = look_up_char(code_point, char_table)
        kind = LOWER if cased_kind == UPPER else cased_kind
        if kind == last_kind == LOWER and char != last_char and not in_hashtag:  # Fast path.
            chars[np.uint64(size)] = last_char = char
            size += 1
            run_length = 1
            continue
        if kind == classes.IGNORABLE:
            continue
        if char == _HTTP[0] and is_link_start(text, start):
            char, kind, index = LINK_CHAR, SYMBOL, skip_link(text, index)
        elif char == MENTION_CHAR:
            index = skip_handle(text, index, char_table)
        elif code_point == _AMPERSAND:
            index = _skip_html_entity(text, index)
        run_length = run_length + 1 if char == last_char else 1
        max_run = 1 if kind == SYMBOL else _MAX_DIGIT_RUN if kind == DIGIT else _MAX_LETTER_RUN
        if run_length > max_run:
            continue
        camel_case = in_hashtag and cased_kind == UPPER and _is_lower(text[start - 1], char_table)
        if (kind != last_kind or kind == SYMBOL or camel_case) and last_kind != SPACE:
            chars[size] = SPACE_CHAR
            size += 1
        if kind != SPACE:
            chars[size] = char
            size += 1
        in_hashtag = char == HASHTAG_CHAR or (in_hashtag and kind in (LOWER, DIGIT, UNSPACED))
        last_char, last_kind = char, kind
    if last_kind != SPACE:
        chars[size] = SPACE_CHAR
        size += 1
    return size


@njit(cache=True, forceinline=True)
def decode_code_point(text: Bytes, start: int) -> tuple[int, int]:
    lead_byte = int(text[start])
    length = 2 if lead_byte < 0xE0 else 3 if lead_byte < 0xF0 else 4
    end = min(start + length, len(text))
    code_point = lead_byte & (0xFF >> (length + 1))
    for index in range(start + 1, end):
        code_point = code_point << 6 | (int(text[index]) & 0x3F)
    return code_point, end


@njit(cache=True, forceinline=True)
def look_up_char(code_point: int, char_table: CodePoints) -> tuple[Any, Any]:
    """Return the folded character and the kind of `code_point`: SPACE if beyond `char_table`."""
    entry = np.int64(char_table[np.uint64(code_point)]) if code_point < len(char_table) else SPACE
    return entry >> classes.KIND_BITS, entry & KIND_MASK


@njit(cache=True, forceinline=True)
def _is_lower(byte: int, char_table: CodePoints) -> bool:
    return bool(byte >= 0x80 or char_table[byte] & KIND_MASK == LOWER)


@njit(cache=True, forceinline=True)
def is_link_start(text: Bytes, index: int) -> bool:
    if index + 5 > len(text):
        return False
    for offset in range(4):
        if text[index + offset] | 0x20 != _HTTP[offset]:
            return False
    return bool(text[index + 4] == _COLON or text[index + 4] | 0x20 == _S)


@njit(cache=True, forceinline=True)
def skip_link(text: Bytes, index: int) -> int:
    while index < len(text) and SPACE_CHAR < text[index] < 0x80:
        index += 1
    return index


@njit(cache=True, forceinline=True)
def skip_handle(text: Bytes, index: int, char_table: CodePoints) -> int:
    """Return the end of the handle at `index`, with Bluesky's dots and Mastodon's second @."""
    end = index
    while index < len(text) and SPACE_CHAR < text[index] < 0x80:
        byte = text[index]
        is_word_char = byte == _UNDERSCORE or LOWER <= char_table[byte] & KIND_MASK <= DIGIT
        if not is_word_char and index > end:
            break
        index += 1
        end = index if is_word_char else end
    return end


@njit(cache=True, forceinline=True)
def _skip_html_entity(text: Bytes, index: int) -> int:
    """Skip the rest of "&amp;" or "&lt;", so that escaped and plain text give the same tokens."""
    for end in range(index + 2, min(index + 4, len(text))):
        if text[end] == _SEMICOLON:
            return end + 1
    return index
