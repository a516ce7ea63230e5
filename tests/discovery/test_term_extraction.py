import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tocsin.discovery.term_extraction import tokenize_texts


def extract_spellings(*texts):
    bags = tokenize_texts(pa.array(texts, pa.string()))
    return [
        [
            bags.find_common_spelling(np.array([entry]))
            for entry in range(*bags.row_offsets[row : row + 2])
        ]
        for row in range(len(bags))
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("@ana Séisme SEISME 6.1 à https://example.org/x", ["séisme"]),
        ("#PrayForBoston", ["pray", "prayforboston", "for", "boston"]),
        ("渋谷で火事、タワー", ["渋谷", "谷で", "で火", "火事", "タワー"]),
        ("ตลาดน", ["ตลาด", "ลาดน"]),
        ("भूकंप आया", ["भूकंप", "आया"]),
        (None, []),
    ],
)
def test_a_text_yields_each_term_once(text, expected):
    assert extract_spellings(text) == [expected]


@pytest.mark.parametrize("texts", [["#BigWet", "bigwet"], ["ΣΕΙΣΜΟΣ", "σεισμός"]])
def test_terms_are_case_insensitive(texts):
    bags = tokenize_texts(pa.array(texts))
    assert bags.document_frequencies[bags.term_ids[-1]] == 2


def test_a_truncated_repost_is_a_near_duplicate_but_a_repeated_short_text_is_not():
    text = "the old bridge over the river has just come down, say police"
    keys = tokenize_texts(
        pa.array([text, f"RT @ana: {text[:45]}…", "Temblor", "Temblor"])
    ).compute_near_duplicate_keys()
    assert keys[0] == keys[1]
    assert len(set(keys)) == 3


def test_an_ngram_is_extended_to_its_phrase_within_its_text():
    bags = tokenize_texts(pa.array(["大規模停電", "大規模停電", "大規模停電"]))
    assert bags.find_common_spelling(np.flatnonzero(bags.term_ids == 1)) == "大規模停電"


def test_dense_texts_grow_the_initial_buffer():
    text = "".join(map(chr, range(0x4E00, 0x4E00 + 400)))
    assert np.diff(tokenize_texts(pa.array([text] * 20)).row_offsets).tolist() == [399] * 20


@given(st.lists(st.text(max_size=40) | st.text("#aB1ア火ก @", max_size=20), max_size=6))
def test_the_terms_of_a_text_do_not_depend_on_other_texts(texts):
    assert extract_spellings(*texts) == [extract_spellings(text)[0] for text in texts]
