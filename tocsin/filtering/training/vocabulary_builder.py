"""Selects the words of a vocabulary, and the most frequent spelling of each."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

import pyarrow as pa

from tocsin.filtering.training.teacher_encoder import TeacherEncoder
from tocsin.text.normalization import CodePoints, split_normalized_words
from tocsin.text.patterns import LINK, MENTION

_WORD = re.compile(r"[^\W\d_](?:[^\W\d_]|[\u0900-\u0963\u064b-\u0652])*|\d+|\S")
_UNSPACED_CHAR = re.compile("[\u3040-\u30ff\u4e00-\u9fff]")
_SCRIPTS = ("LATIN", "ARABIC", "DEVANAGARI", "CJK", "HIRAGANA", "KATAKANA")


def list_frequent_words(
    texts: Iterable[str], min_count: int, teacher: TeacherEncoder | None = None
) -> list[str]:
    """Return the lower-case words that occur in at least `min_count` `texts`, most frequent first.

    `teacher` segments Japanese and Chinese. Without it, each character is a word.
    """
    counts: Counter[str] = Counter()
    for text in texts:
        words = _WORD.findall(re.sub(LINK, " http://t ", re.sub(MENTION, "@", text)))
        segments = dict.fromkeys(part for word in words for part in _segment_word(word, teacher))
        counts.update(map(str.lower, segments))
    return [word for word, count in counts.most_common() if count >= min_count]


def list_teacher_words(teacher: TeacherEncoder, count: int) -> list[str]:
    """Return the `count` most frequent word-initial pieces of `teacher` in the corpus's scripts."""
    pieces = teacher.tokenizer.id_to_piece(list(range(len(teacher.tokenizer))))
    words = (p.lstrip("▁").lower() for p in pieces if p.startswith("▁") or _UNSPACED_CHAR.match(p))
    covered = (w for w in words if w and unicodedata.name(w[0], "").startswith(_SCRIPTS))
    return list(dict.fromkeys(covered))[:count]


def map_words_to_spellings(words: list[str], char_table: CodePoints) -> dict[str, str]:
    """Map each folded word to the first of `words` that `char_table` folds to it."""
    spellings = {"/": "link"}
    normalized = split_normalized_words(pa.array(words, pa.string()), char_table)
    for word, folded in zip(words, normalized, strict=True):
        if len(folded) == 1:
            spellings.setdefault(folded[0], word)
    return spellings


def _segment_word(word: str, teacher: TeacherEncoder | None) -> list[str]:
    if not _UNSPACED_CHAR.search(word):
        return [word]
    if teacher is None:
        return list(word)
    return [piece.lstrip("▁") for piece in teacher.tokenizer.encode(word, out_type=str)]
