import numpy as np
import pytest

from tocsin.columnar.conversion import to_string_array
from tocsin.text.character_classes import load_char_table
from tocsin.text.normalization import get_utf8_buffers
from tocsin.text.tokenizer import WORD_END, WORD_START, fold_final_sigma, tokenize_with_offsets


def tokenize_text(text):
    """Return the words of `text` as written, and their hashes."""
    data, _ = get_utf8_buffers(to_string_array([text]))
    words, hashes = np.empty((16, 4), np.int64), np.empty((16, 2), np.uint64)
    count = tokenize_with_offsets(data, fold_final_sigma(load_char_table()), words, hashes)
    byte_ranges = words[:count, [WORD_START, WORD_END]]
    written = [data[start:end].tobytes().decode() for start, end in byte_ranges]
    return written, hashes[:count, 0].tolist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("¡Tembló en México!", ["Tembló", "en", "México"]),
        ("ask @ana.bsky.social or https://example.org/Paris now", ["ask", "or", "now"]),
        ("#NapaQuake 地震", ["Napa", "Quake", "地", "震"]),
        ("a\U0010ffffb", ["a", "b"]),  # Beyond the character table.
    ],
)
def test_offsets_delimit_words_without_links_and_mentions(text, expected):
    assert tokenize_text(text)[0] == expected


def test_word_hash_ignores_case_accents_and_final_sigma():
    assert tokenize_text("Bogotá Βόλος")[1] == tokenize_text("bogota ΒΟΛΟΣ")[1]
    assert tokenize_text("Lima")[1] != tokenize_text("Mali")[1]
