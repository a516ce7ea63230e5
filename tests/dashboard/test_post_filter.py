import string
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tocsin.dashboard.queries.post_filter import PostFilter, may_contain_trigram, parse_search_terms


def is_match(query, text):
    post_filter = PostFilter(terms=parse_search_terms(query))
    return post_filter.compute_match_mask(pa.table({"text": [text]}), np.ones(1, bool))[0]


@pytest.mark.parametrize(
    ("query", "text", "expected"),
    [
        ("flood", "#FLOODING here", True),
        ("rain", "the train to Ukraine", False),
        ("ano", "otoño", False),
        ("seisme", "Un SÉISME", True),
        ("séisme", "un seisme", False),
        ("izmir yangin", "İZMİR'de yangın", True),
        ("dong dat", "Động đất", True),
        ("ng", "động", False),
        ("bucuresti", "cutremur în București", True),
        ("lodz", "Łódź", True),
        ("σεισμος", "Σεισμός!", True),
        ("ارض", "هزة أرضية", True),
        ("it's", "It’s shaking", True),
        ("地震", "今地震があった", True),
        ("زلزال", "شعرت بالزلزال", True),
        ("ЗЕМЛЕ", "землетрясение", True),
        ('"power out"', "the power\n out", True),
        ('"power out"', "out of power", False),
        ("power out", "out of power", True),
        ('quake -"a drill"', "quake, a drill", False),
        ("6.0", "M 650", False),
        ("(.*", "anything", False),
    ],
)
def test_search_handles_case_accents_phrases_and_word_boundaries(query, text, expected):
    assert is_match(query, text) == expected


@given(
    st.text(st.characters(exclude_categories=["Cs", "M"], exclude_characters='"“”'), max_size=20)
)
def test_any_text_matches_itself_as_a_phrase(text):
    text = " ".join(unicodedata.normalize("NFC", text).split())
    assert is_match(f'"{text}"', f"a {text} b")


def test_trigram_prefilter_accepts_every_spelling_that_the_pattern_matches():
    letters = [chr(code) for code in range(0x2200)]
    for letter in string.ascii_lowercase + string.digits:
        pattern = parse_search_terms(letter)[0].pattern
        variants = pa.array(letters).filter(
            pc.match_substring_regex(letters, pattern, ignore_case=True)
        )
        texts = [
            text
            for variant in variants.to_pylist()
            for text in (
                variant * 3,
                variant + letter * 2,
                letter + variant + letter,
                letter * 2 + variant,
            )
        ]
        chunks = pa.chunked_array([pa.array([letter * 3, "", None, *texts])[1:], [], ["--"]])
        mask = may_contain_trigram(chunks, parse_search_terms(letter * 3)[0].trigram)
        assert mask.tolist() == [False, False, *[True] * len(texts), False], letter
