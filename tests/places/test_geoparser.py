import os
import subprocess
import sys

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tocsin
from tocsin.columnar.conversion import to_string_array
from tocsin.places.geoparser import Geoparser

PLACE_FRAGMENTS = ["in", "Paris", "Texas", "#", "NewYork", "Hurricane", "U.S.", "東京"]
FRAGMENTS = [*PLACE_FRAGMENTS, "@", "http://", "é", "😱"]
TEXTS = (
    st.lists(st.sampled_from([*FRAGMENTS, " ", " ", ", "]), max_size=12).map("".join) | st.text()
)


def list_toponyms(*texts, use_context=False):
    """Return the text, name and country of each toponym in the last of `texts`."""
    geoparser = Geoparser(use_recent_context=use_context)
    places = geoparser.list_named_places(to_string_array(texts)).to_pylist()[-1]
    return [(place["text"], place["name"], place["country"]) for place in places]


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("Flooding in New Orleans tonight", ("New Orleans", "New Orleans", "US")),
        ("temblor en bogota", ("bogota", "Bogotá", "CO")),
        ("FUERTE SISMO EN LIMA", ("LIMA", "Lima", "PE")),
        ("Erdbeben in Griechenland", ("Griechenland", "Greece", "GR")),
        ("Землетрясение в Алматы", ("Алматы", "Almaty", "KZ")),
        ("ΣΕΙΣΜΟΣ στην πόλη ΒΟΛΟΣ τώρα", ("ΒΟΛΟΣ", "Volos", "GR")),
        ("今東京で地震", ("東京", "Tokyo", "JP")),
        ("زلزال في حلب", ("حلب", "Aleppo", "SY")),
        ("दिल्ली में भूकंप", ("दिल्ली", "Delhi", "IN")),
        ("stay safe #NepalEarthquake", ("Nepal", "Nepal", "NP")),
        ("Smoke near Ft Collins", ("Ft Collins", "Fort Collins", "US")),
        ("Roads are closed in Queensland", ("Queensland", "Queensland", "AU")),
    ],
)
def test_toponym_is_found_in_any_script_and_spelling(text, place):
    assert list_toponyms(text) == [place]


@pytest.mark.parametrize(
    "text",
    [
        "nice, reading a book on my mobile",
        "Hurricane Florence is coming",
        "ask @London or see https://example.org/Paris",
        "come with us",
        "",
    ],
)
def test_common_words_storms_mentions_and_links_are_not_toponyms(text):
    assert list_toponyms(text) == []


def test_other_toponym_in_post_disambiguates_name():
    assert list_toponyms("Flooding in Paris") == [("Paris", "Paris", "FR")]
    assert list_toponyms("Flooding in Paris, Texas")[0] == ("Paris", "Paris", "US")


def test_recent_posts_disambiguate_name():
    texts = ["Smoke over Toronto, Ontario"] * 40 + ["Smoke in London now"]
    assert list_toponyms(*texts) == [("London", "London", "GB")]
    assert list_toponyms(*texts, use_context=True) == [("London", "London", "CA")]


def test_recent_storm_name_is_not_a_toponym():
    texts = ["Hurricane Florence is coming"] * 10 + ["Help the victims of Florence"]
    assert list_toponyms(*texts) == [("Florence", "Florence", "IT")]
    assert list_toponyms(*texts, use_context=True) == []


@given(st.lists(TEXTS, max_size=8), st.integers(0, 8), st.booleans())
def test_toponyms_are_substrings_and_do_not_depend_on_batching(texts, split_index, use_context):
    column, geoparser = to_string_array(texts), Geoparser(use_recent_context=use_context)
    batched = [
        *geoparser.list_named_places(column[:split_index]).to_pylist(),
        *geoparser.list_named_places(column[split_index:]).to_pylist(),
    ]
    assert (
        batched == Geoparser(use_recent_context=use_context).list_named_places(column).to_pylist()
    )
    for text, places in zip(column.to_pylist(), batched, strict=True):
        assert all(place["text"] and place["text"] in text for place in places)


def test_locate_returns_one_row_per_text():
    located = tocsin.locate(pa.table({"body": ["Fire in Lisbon", None, "hi"]}), text_column="body")
    assert located["place_name"].to_pylist() == ["Lisbon", None, None]
    assert len(tocsin.locate([])) == 0


@pytest.mark.slow
def test_kernels_pass_bounds_checks(tmp_path):
    program = f"""
import random, tocsin
random.seed(0)
fragments = {[*FRAGMENTS, " ", ".", "ﷺ", chr(0x10FFFF)]!a}
texts = ["".join(random.choices(fragments, k=random.randrange(12))) for _ in range(3000)]
texts += ["in Paris " * 5000, "東京" * 5000, "US " * 9]
assert len(tocsin.locate(texts)) == len(texts)
assert all(len(tocsin.locate([text])) == 1 for text in ("", "US", "東京", "in Paris"))
"""
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)


def test_large_region_with_towns_at_its_edge_disambiguates_name():
    [places] = tocsin.locate(["Flooding in London, Ontario"])["places"].to_pylist()
    assert [place["country"] for place in places] == ["CA", "CA"]
