import pytest

from tests.support.discovery_streams import (
    BRIDGE_TERMS,
    PostStreamBuilder,
)
from tocsin.discovery.term_extraction import tokenize_texts
from tocsin.evaluation import lsh_story_baseline
from tocsin.timestamps import SECONDS_PER_DAY, SECONDS_PER_HOUR

pytestmark = pytest.mark.slow


def test_hashing_finds_a_neighbour_from_before_the_recent_posts():
    builder = (
        PostStreamBuilder()
        .add_posts([" ".join(BRIDGE_TERMS)], SECONDS_PER_HOUR, 1)
        .add_posts([" ".join(BRIDGE_TERMS[1:])], 23 * SECONDS_PER_HOUR, 1)
    )
    texts = builder.to_table()["text"]
    first, second = (index for index, text in enumerate(texts.to_pylist()) if "harbour" in text)
    nearest, distances = lsh_story_baseline.find_nearest_earlier_posts(tokenize_texts(texts))
    assert second - first > 2000
    assert (nearest[second], distances[second] < 0.2) == (first, True)


def test_a_varied_thread_is_a_story_and_duplicates_are_not():
    builder = PostStreamBuilder(8 * SECONDS_PER_DAY, 500)
    builder.add_posts(
        [f"{' '.join(BRIDGE_TERMS)} {rest}" for rest in builder.make_background_texts(150, 8)],
        4 * SECONDS_PER_DAY,
        SECONDS_PER_HOUR,
    )
    builder.add_posts(
        ["win a brand new phone today"] * 200, 15 * SECONDS_PER_HOUR, SECONDS_PER_HOUR
    )
    posts, [(_, rows)] = (
        builder.to_table(),
        lsh_story_baseline.discover_stories(builder.to_corpus()),
    )
    assert sum("harbour" in text for text in posts["text"].take(rows).to_pylist()) > 120
