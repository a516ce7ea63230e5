"""Matches posts by topic, language, place and search terms."""

import re
import unicodedata
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numba import njit
from numpy.typing import NDArray

from tocsin.briefing.array_selection import Mask
from tocsin.columnar import conversion
from tocsin.columnar.conversion import from_numpy, to_numpy, to_scalar, to_string_array
from tocsin.errors import UsageError

_MAX_SEARCH_TERMS = 8
_BY_FREQUENCY = "etaoinsrhldcumwfgypbvk0123456789jxqz"
_SEARCH_TERM = re.compile(r'(-?)(?:["“”]([^"“”]*)["“”]?|(\S+))')
_ACCENTED_CODE_POINTS = (
    *(range(0xE0, 0x220), range(0x1EA0, 0x1F00)),  # Latin, including Vietnamese
    range(0x390, 0x3CF),  # Greek
    (0x451, 0x622, 0x623, 0x625),  # the Cyrillic yo, and the Arabic alefs
)


def _build_letter_variants() -> dict[str, str]:
    """Map each base letter to itself and its accented forms, since searches often omit accents."""
    variants = {"'": "'’", "’": "'’", "d": "dđ", "i": "iıİ", "l": "lł", "o": "oø"}
    for letter in map(chr, chain.from_iterable(_ACCENTED_CODE_POINTS)):
        base = unicodedata.normalize("NFD", letter)[0]
        if base != letter and not base.isupper():
            variants[base] = variants.get(base, base) + letter
    return variants


_VARIANTS = _build_letter_variants()


class SearchTerm(NamedTuple):
    """A `pattern`, with its prefilter `trigram`, that `is_required` or else is excluded."""

    pattern: str
    trigram: bytes
    is_required: bool

    def compute_match_mask(self, texts: pa.ChunkedArray, candidates: Mask) -> Mask:
        """Return a mask of the `candidates` among `texts` that contain the term."""
        mask = candidates & may_contain_trigram(texts, self.trigram)
        # Copying most of the texts costs more than also searching the rest.
        if mask.sum() > len(mask) // 2:
            return mask & _match_pattern(texts, self.pattern)
        if mask.any():
            mask[mask.nonzero()] = _match_pattern(texts.filter(from_numpy(mask)), self.pattern)
        return mask


class PostFilter(NamedTuple):
    """A conjunction of conditions on a post. An empty field matches every post."""

    topics: tuple[str, ...] = ()
    languages: tuple[str, ...] = ()
    place: str = ""
    bounding_box: tuple[float, float, float, float] | None = None  # west, south, east, north
    terms: tuple[SearchTerm, ...] = ()

    @property
    def requires_topic(self) -> bool:
        """Whether only posts with a topic can match. Other posts are not geocoded."""
        return bool(self.topics or self.place or self.bounding_box)

    def compute_match_mask(self, posts: pa.Table, candidates: Mask) -> Mask:
        """Return a mask of the `candidates` among `posts` that match."""
        mask = candidates.copy()
        if self.topics:
            mask &= to_numpy(pc.is_in(posts["topic"], to_string_array(self.topics)))
        if languages := set(self.languages):
            encoded = conversion.combine_chunks(posts["lang"]).dictionary_encode()
            tags = encoded.dictionary.to_pylist()
            matches = [bool({tag.lower(), get_primary_language(tag)} & languages) for tag in tags]
            mask &= np.array([*matches, False])[to_numpy(encoded.indices, null_value=-1)]
        if re.fullmatch("[A-Z]{2}", self.place):
            mask &= to_numpy(pc.equal(posts["map_country"], to_scalar(self.place)))
        elif self.place:
            names = pc.unique(posts["map_name"])
            name_mask = _match_pattern(names, _build_pattern(_normalize_words(self.place)))
            mask &= to_numpy(pc.is_in(posts["map_name"], names.filter(from_numpy(name_mask))))
        if self.bounding_box:
            west, south, east, north = self.bounding_box
            lat, lon = to_numpy(posts["map_lat"], np.nan), to_numpy(posts["map_lon"], np.nan)
            width = east - west if east >= west else east - west + 360
            mask &= (lat >= south) & (lat <= north) & ((lon - west) % 360 <= width)
        for term in self.terms:
            mask &= term.compute_match_mask(posts["text"], mask) == term.is_required
        return mask


def get_primary_language(tag: str) -> str:
    """Return the primary subtag of the language `tag`, such as pt for pt-BR."""
    return tag.lower().replace("_", "-").partition("-")[0]


def parse_search_terms(query: str) -> tuple[SearchTerm, ...]:
    """Return the terms of `query`, most selective first. Raises UsageError if it has too many."""
    terms = {
        (bool(minus), -len(words), words)
        for minus, phrase, word in _SEARCH_TERM.findall(query)
        if (words := _normalize_words(phrase or word))
    }
    if len(terms) > _MAX_SEARCH_TERMS:
        raise UsageError(f"q: search for at most {_MAX_SEARCH_TERMS} words or phrases.")
    return tuple(
        SearchTerm(_build_pattern(words), _find_rarest_trigram(words), not is_negated)
        for is_negated, _, words in sorted(terms)
    )


def _normalize_words(words: str) -> str:
    return " ".join(unicodedata.normalize("NFC", words).split())


def _build_pattern(words: str) -> str:
    """Only ASCII `words` must start at a word boundary: other scripts join words and articles."""
    letters = (
        r"\s+" if char == " " else f"[{_VARIANTS.get(char.lower(), '')}\\x{{{ord(char):x}}}]"
        for char in words
    )
    boundary = r"(?:^|[^0-9a-zà-öø-ɏạ-ỹ])" if words[0].isascii() and words[0].isalnum() else ""
    return boundary + "".join(letters)


def _match_pattern(texts: pa.Array | pa.ChunkedArray, pattern: str) -> Mask:
    return to_numpy(pc.match_substring_regex(texts, pattern, ignore_case=True))


def _find_rarest_trigram(words: str) -> bytes:
    """Return the rarest alphanumeric ASCII trigram of `words`, or empty bytes if there is none."""
    runs = re.findall("(?=([A-Za-z0-9]{3}))", words)
    rarest = max(runs, key=lambda run: sum(map(_BY_FREQUENCY.index, run.lower())), default="")
    return str(rarest).lower().encode()


def may_contain_trigram(texts: pa.ChunkedArray, trigram: bytes) -> Mask:
    """Return a mask of the `texts` that may contain `trigram`, in any case and with any accents.

    This prefilter rejects most texts much faster than the regex of a search term can.
    """
    mask, first_row = np.full(len(texts), not trigram), 0
    for chunk in filter(len, texts.chunks) if trigram else ():
        _, offsets, data = chunk.buffers()
        bounds = np.frombuffer(offsets, np.int32, len(chunk) + 1, 4 * chunk.offset)
        content = np.frombuffer(memoryview(data or b"").toreadonly(), np.uint8)
        content = content[bounds[0] : bounds[-1]]
        starts = np.flatnonzero(_match_trigram(content, *np.frombuffer(trigram, np.uint8)))
        mask[first_row + bounds.searchsorted(starts + bounds[0], "right") - 1] = True
        first_row += len(chunk)
    return mask


@njit(cache=True, nogil=True)
def _match_trigram(data: NDArray[np.uint8], one: int, two: int, three: int) -> Mask:
    """Mask the offsets at which the first letter may end. Being branchless, the loop vectorizes.

    In UTF-8 an accented Latin letter has the lead byte C3 to C8, E1 or E2, then 80 to BF.
    """
    mask = np.empty(max(len(data) - 2, 0), np.bool_)
    for offset in range(len(mask)):
        a, b, c = data[offset], data[offset + 1], data[offset + 2]
        accented = ((b >= 0xC3) & (b <= 0xC8)) | (b == 0xE1) | (b == 0xE2)
        mask[offset] = (
            ((a | 0x20 == one) | (a & 0xC0 == 0x80))
            & ((b | 0x20 == two) | accented)
            & ((c | 0x20 == three) | (c >= 0x80))
        )
    return mask
