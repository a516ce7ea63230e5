import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tocsin.filtering.vocabulary import Vocabulary
from tocsin.text.character_classes import load_char_table

WORDS = ["earthquake", "napa", "deprem", "地震", "揺れ", "た", "!", "#"]
VOCABULARY = Vocabulary.from_spellings({word: word for word in WORDS}, load_char_table())


def tokenize_text(text):
    return [VOCABULARY.words[token] for token in VOCABULARY.tokenize(pa.array([text])).ids]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("earthquaaaaakeee", ["earthquake"]),
        ("#napaearthquake", ["#", "napa", "earthquake"]),
        ("depremdeyiz", ["deprem"]),
        ("今地震で揺れた", ["地震", "揺れ", "た"]),
        ("xyzzy", ["<unknown>"]),
    ],
)
def test_unknown_word_splits_into_known_subwords(text, expected):
    assert tokenize_text(text)[1:-1] == expected


def test_end_token_encodes_post_length():
    end_tokens = [tokenize_text("napa " * word_count)[-1] for word_count in (0, 1, 5, 99)]
    assert end_tokens == ["<end0>", "<end1>", "<end4>", "<end24>"]


@given(st.lists(st.none() | st.text() | st.text("h@t#p:s&; é地😱")), st.integers(0, 3))
def test_tokens_do_not_depend_on_batching(texts, offset):
    batched = VOCABULARY.tokenize(pa.array(texts, pa.string())[offset:]).split_by_post()
    unbatched = [VOCABULARY.tokenize(pa.array([text or ""])).ids for text in texts[offset:]]
    assert [row.tolist() for row in batched] == [row.tolist() for row in unbatched]
