import pyarrow as pa
import pytest

from tocsin.text.character_classes import load_char_table
from tocsin.text.normalization import split_normalized_words


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("¡¡TEMBLÓ!!!", "! temblo !"),
        ("nooooo", "noo"),
        ("M5.8", "m 0 . 0"),
        ("see HTTPS://example.org/a?b=1 now", "see / now"),
        ("@ana.bsky.social. hi @b@mastodon.example hi", "@ . hi @ hi"),
        ("#NapaQuake", "# napa quake"),
        ("fire &amp; smoke", "fire smoke"),
        ("ＱＵＡＫＥ", "quake"),
        ("İZMİR sallandı", "izmir sallandi"),
        ("زِلْــزَال", "زلزال"),
        ("भूकंप आया", "भूकंप आया"),
        ("wow😱😱👍🏽", "wow 😱 👍"),
    ],
)
def test_spelling_variants_normalize_to_one_form(text, expected):
    [words] = split_normalized_words(pa.array([text]), load_char_table())
    assert " ".join(words) == expected
