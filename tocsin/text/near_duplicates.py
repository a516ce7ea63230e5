"""Keys and shingles by which near-duplicate posts are matched."""

import re
from collections.abc import Iterable
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from tocsin.text.patterns import HASHTAG, LINK, MENTION

_KEY_LETTERS = 50  # A repost is often truncated, so only a prefix is compared.
_SHINGLE_WORDS, _MAX_SHINGLED_WORDS, _LONG_TEXT_BYTES = 4, 24, 36
_MARKUP = re.compile(f"{LINK}|{MENTION}|{HASHTAG}")
_NON_LETTERS = re.compile(rf"{LINK}|{MENTION}|\brt\b|[\W\d]")
_REPOST_MARKUP = re.compile(rf"{LINK}|^rt {MENTION}:|\W")
_WORD = re.compile(r"[^\W\d_]+")


def compute_held_out_mask(texts: Iterable[str], share: float) -> NDArray[np.bool_]:
    """Select `share` of `texts` by a hash of their letters, which keeps duplicates together."""
    hashes = (crc32(extract_letters(text).encode()) for text in texts)
    return np.array([code < share * 2**32 for code in hashes], np.bool_)


def compute_near_duplicate_keys(texts: Iterable[str]) -> list[str]:
    """Return a key for each of `texts` that its near-duplicates share, even truncated ones."""
    return [extract_letters(text)[:_KEY_LETTERS] for text in texts]


def extract_letters(text: str) -> str:
    """Return `text` in lower case, without links, mentions, digits or punctuation."""
    return _NON_LETTERS.sub("", text.lower())


def compute_repost_key(text: str) -> str:
    """Return a key that `text` shares with its verbatim reposts. Digits and mentions count."""
    return _REPOST_MARKUP.sub("", text.lower())


def hash_shingles(text: str) -> tuple[list[int], bool]:
    """Return the hashes of the word shingles of `text`, and whether it is long or has a link.

    Case, punctuation, links, mentions and hashtags are ignored.
    """
    words = _WORD.findall(_MARKUP.sub(" ", text[:1000]).lower())[:_MAX_SHINGLED_WORDS]
    is_long = len("".join(words).encode()) >= _LONG_TEXT_BYTES or "://" in text
    # In a script without spaces, a long text can be a single word.
    starts = range(max(len(words) - _SHINGLE_WORDS + 1, is_long))
    shingles = (" ".join(words[start : start + _SHINGLE_WORDS]) for start in starts)
    return [crc32(shingle.encode()) for shingle in shingles], is_long
