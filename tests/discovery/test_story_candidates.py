import numpy as np

from tests.support.discovery_streams import BRIDGE_TERMS, CIRCUS_TERMS, PostStreamBuilder
from tocsin.discovery.story_candidates import BurstIndex, merge_similar_stories
from tocsin.timestamps import SECONDS_PER_HOUR


def merge_by_vocabulary(stream, *vocabularies):
    """Return the rows that match each of `vocabularies`, before and after merging."""
    posts = stream.to_table()
    texts = [set(text.split()) for text in posts["text"].to_pylist()]
    stories = [
        np.flatnonzero([bool(text & set(words)) for text in texts]) for words in vocabularies
    ]
    return stories, merge_similar_stories(BurstIndex(stream.to_corpus()), stories)


def test_the_stories_of_one_event_are_merged():
    stream = PostStreamBuilder()
    stories, [merged] = merge_by_vocabulary(
        stream.add_posts(
            stream.make_story_texts(BRIDGE_TERMS), 9 * SECONDS_PER_HOUR, SECONDS_PER_HOUR
        ),
        BRIDGE_TERMS[:1],
        BRIDGE_TERMS[1:2],
    )
    assert set(merged) == set(stories[0]) | set(stories[1])


def test_the_story_of_a_shared_term_does_not_merge_two_events():
    stream = PostStreamBuilder()
    for words in (BRIDGE_TERMS, CIRCUS_TERMS):
        texts = stream.make_story_texts(words, 90)
        stream.add_posts(
            [f"iceland {text}" for text in texts[:50]] + texts[50:],
            9 * SECONDS_PER_HOUR,
            SECONDS_PER_HOUR,
        )
    (_, *events), merged = merge_by_vocabulary(stream, ["iceland"], BRIDGE_TERMS, CIRCUS_TERMS)
    assert set(map(frozenset, merged)) == set(map(frozenset, events))
