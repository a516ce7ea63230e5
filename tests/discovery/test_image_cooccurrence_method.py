import pytest

import tocsin
from tests.support.discovery_streams import (
    BRIDGE_TERMS,
    START_TIME,
    PostStreamBuilder,
    add_bridge_story,
    make_periodic_stream,
)
from tocsin.discovery import image_cooccurrence_method
from tocsin.timestamps import SECONDS_PER_DAY, SECONDS_PER_HOUR


def find_stream_stories(stream):
    return [
        result.story for result in image_cooccurrence_method.discover_stories(stream.to_corpus())
    ]


@pytest.mark.parametrize(
    "seconds",
    [600, 6 * SECONDS_PER_HOUR, 3 * SECONDS_PER_DAY, 30 * SECONDS_PER_DAY, 200 * SECONDS_PER_DAY],
)
def test_an_event_is_found_in_a_recording_of_any_length(seconds):
    [story] = find_stream_stories(add_bridge_story(PostStreamBuilder(seconds)))
    assert set(story.keywords[:6]) == set(BRIDGE_TERMS)
    assert 55 <= story.posts == story.authors <= 65
    assert 0.59 < (story.started_at - START_TIME).total_seconds() / seconds < 0.61
    assert 0.62 < (story.ended_at - START_TIME).total_seconds() / seconds < 0.635


def test_many_events_are_separated_by_their_images():
    stream = PostStreamBuilder(post_count=6000)
    vocabularies = [
        [f"{word}{letter}x" for word in BRIDGE_TERMS] for letter in "abcdefghijklmnopqrst"
    ]
    for hour, words in enumerate(vocabularies):
        stream.add_posts(
            stream.make_story_texts(words, 40), hour * SECONDS_PER_HOUR, SECONDS_PER_HOUR
        )
    assert {frozenset(story.keywords[:6]) for story in find_stream_stories(stream)} == set(
        map(frozenset, vocabularies)
    )


def test_stories_do_not_depend_on_the_input_order():
    rows = add_bridge_story(PostStreamBuilder()).rows
    assert tocsin.discover(rows) == tocsin.discover(rows[::-1]) != []


@pytest.mark.parametrize("count", [60, 250])
def test_a_few_backdated_posts_do_not_make_the_remainder_a_story(count):
    stream = add_bridge_story(PostStreamBuilder(SECONDS_PER_HOUR, seed=2))
    [story] = find_stream_stories(
        stream.add_posts(
            stream.make_background_texts(count), -9 * SECONDS_PER_HOUR, 9 * SECONDS_PER_HOUR
        )
    )
    assert set(story.keywords[:6]) == set(BRIDGE_TERMS)


def test_recurring_texts_do_not_count_toward_the_authors_of_a_small_burst():
    stream = PostStreamBuilder()
    stream.add_posts(stream.make_story_texts(BRIDGE_TERMS, 20) * 15, 0, SECONDS_PER_DAY).add_posts(
        stream.make_story_texts(BRIDGE_TERMS, 7), 9 * SECONDS_PER_HOUR, SECONDS_PER_HOUR
    )
    assert find_stream_stories(stream) == []


def test_a_weekly_topic_is_not_a_story():
    stream = add_bridge_story(make_periodic_stream(7 * SECONDS_PER_DAY, 3))
    assert [set(story.keywords[:6]) for story in find_stream_stories(stream)] == [set(BRIDGE_TERMS)]
