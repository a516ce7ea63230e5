"""The character table, which maps each code point to its folded character and its kind.

A model stores the table that it was trained with, so a newer Unicode cannot change its tokens.
"""

import unicodedata
from functools import cache
from pathlib import Path
from zlib import crc32

import numpy as np
from numpy.typing import NDArray
from platformdirs import user_cache_path

from tocsin.storage.array_cache import load_or_build_arrays

# An entry is the folded character shifted left by KIND_BITS, plus its kind.
SPACE, IGNORABLE, LOWER, UPPER, DIGIT, UNSPACED, SYMBOL = range(7)
KIND_BITS = 3
KIND_MASK = (1 << KIND_BITS) - 1

_MAX_CODE_POINT = 0x1FBFF  # The end of the emoji.
_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "THAI", "LAO", "KHMER", "MYANMAR")
_SYMBOL_PUNCTUATION = '!?.,:"#@'
_PUNCTUATION_VARIANTS = {'"': "“”„«»「」『』", "!": "¡‼❗❕", "?": "¿؟⁉❓", ".": "。।…", ",": "、،"}
_VARIANTS = _PUNCTUATION_VARIANTS | {"i": "ıİ", "ي": "ى", "ه": "ة"}
_CANONICAL_CHARS = {variant: char for char, variants in _VARIANTS.items() for variant in variants}


@cache
def load_char_table() -> NDArray[np.uint32]:
    """Return `build_char_table()` from a disk cache, keyed by this file and the Unicode version."""
    key = f"{unicodedata.unidata_version}-{crc32(Path(__file__).read_bytes()):08x}"
    directory = user_cache_path("tocsin") / "alphabet" / key
    arrays = load_or_build_arrays(directory, ["table"], lambda: {"table": build_char_table()})
    return arrays["table"].copy()


def build_char_table() -> NDArray[np.uint32]:
    """Return the entry of every code point up to _MAX_CODE_POINT."""
    folded = (_fold_char(chr(code_point)) for code_point in range(_MAX_CODE_POINT + 1))
    return np.array([ord(char) << KIND_BITS | kind for char, kind in folded], np.uint32)


def is_valid_char_table(table: NDArray[np.uint32]) -> bool:
    """Return whether `table` has an entry for every byte and cannot produce an empty token."""
    if table.dtype != np.uint32 or table.ndim != 1 or len(table) <= 0xFF:
        return False
    chars, kinds = table >> KIND_BITS, table & KIND_MASK
    spaces = (kinds == SPACE) | (kinds == IGNORABLE)
    return bool(((kinds <= SYMBOL) & (chars <= 0x10FFFF) & (spaces == (chars == ord(" ")))).all())


def _fold_char(original: str) -> tuple[str, int]:
    char = _CANONICAL_CHARS.get(original) or unicodedata.normalize("NFKC", original)[0]
    category, name = unicodedata.category(char), unicodedata.name(char, "")
    if category == "Nd":
        return "0", DIGIT
    if category[0] in "LM" and name.startswith(_UNSPACED_SCRIPTS):
        return char, UNSPACED
    if category == "Cf" or any(mark in name for mark in ("TATWEEL", "NUKTA", "FITZPATRICK")):
        return " ", IGNORABLE
    if category[0] == "M":
        # Indic vowel signs are part of the spelling. Accents and Arabic vowels are often omitted.
        return (char, LOWER) if "\u0900" <= char <= "\u0dff" else (" ", IGNORABLE)
    if category[0] == "L":
        base_letter = unicodedata.normalize("NFD", char.lower())[0]
        return base_letter, UPPER if char.isupper() or original.isupper() else LOWER
    return (char, SYMBOL) if char in _SYMBOL_PUNCTUATION or category == "So" else (" ", SPACE)
