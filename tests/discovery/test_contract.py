"""The contract that every discovery method satisfies."""

import json
from datetime import timedelta

import numpy as np
import pytest

import tocsin
from tests.support.discovery_streams import (
    BRIDGE_TERMS,
    CIRCUS_TERMS,
    START_TIME,
    PostStreamBuilder,
    add_bridge_story,
    make_periodic_stream,
    to_collector_records,
)
from tocsin.discovery import compression_method, image_cooccurrence_method
from tocsin.discovery.corpus import Corpus
from tocsin.discovery.story import sort_posts
from tocsin.timestamps import SECONDS_PER_DAY, SECONDS_PER_HOUR

SPAM_TEXT = "win a brand new phone today just follow us and share this great offer with friends"


@pytest.fixture(params=[image_cooccurrence_method, compression_method], ids=["ice", "compression"])
def find_table_stories(request):
    return lambda posts: request.param.discover_stories(Corpus.from_table(posts))


@pytest.fixture
def find_stream_stories(find_table_stories):
    return lambda stream: [result.story for result in find_table_stories(stream.to_table())]


@pytest.mark.parametrize("seed", range(3))
def test_background_posts_give_no_story(find_stream_stories, seed):
    assert find_stream_stories(PostStreamBuilder(seed=seed)) == []


def test_two_simultaneous_events_are_two_stories_with_the_larger_first(find_stream_stories):
    stream = PostStreamBuilder()
    stream.add_posts(
        stream.make_story_texts(BRIDGE_TERMS, 50), 9 * SECONDS_PER_HOUR, SECONDS_PER_HOUR
    ).add_posts(stream.make_story_texts(CIRCUS_TERMS, 90), 9 * SECONDS_PER_HOUR, SECONDS_PER_HOUR)
    assert [set(story.keywords[:6]) for story in find_stream_stories(stream)] == [
        set(CIRCUS_TERMS),
        set(BRIDGE_TERMS),
    ]


def test_two_events_with_the_same_terms_are_separated_by_time(find_stream_stories):
    stream = PostStreamBuilder()
    stream.add_posts(
        stream.make_story_texts(BRIDGE_TERMS), 3 * SECONDS_PER_HOUR, SECONDS_PER_HOUR
    ).add_posts(stream.make_story_texts(BRIDGE_TERMS), 17 * SECONDS_PER_HOUR, SECONDS_PER_HOUR)
    assert sorted(story.started_at.hour for story in find_stream_stories(stream)) == [3, 17]


@pytest.mark.parametrize(
    ("words", "separator"),
    [
        (["渋谷駅", "火災", "消防車", "避難", "黒煙", "スクランブル"], ""),
        (["ไฟไหม้", "ตลาดน้ำ", "ดับเพลิง", "อพยพคน", "ควันดำ", "สุขุมวิท"], ""),
        (["حريق", "السوق", "إخلاء", "دخان", "الإطفاء", "انفجار"], " "),
        (["пожар", "рынок", "эвакуация", "дымом", "пожарные", "взрыв"], " "),
    ],
)
def test_an_event_is_found_in_any_script(find_stream_stories, words, separator):
    stream = PostStreamBuilder()
    [story] = find_stream_stories(
        stream.add_posts(
            stream.make_story_texts(words, separator=separator),
            9 * SECONDS_PER_HOUR,
            SECONDS_PER_HOUR,
        )
    )
    assert len(set(story.keywords) & set(words)) >= 5


def fill_template(stream, count):
    words, slots = SPAM_TEXT.split(), [stream.make_background_texts(4, 1) for _ in range(5)]
    for _ in range(count):
        words[::3] = [stream.rng.choice(slot) for slot in slots] + words[15:]
        yield " ".join(words)


CAMPAIGNS = {
    "one account": lambda stream, count: (stream.make_story_texts(CIRCUS_TERMS, count), 1),
    "a ring of accounts": lambda stream, count: (stream.make_story_texts(CIRCUS_TERMS, count), 25),
    "copies": lambda stream, count: (
        [f"{word} {SPAM_TEXT}" for word in stream.make_background_texts(count, 1)],
        None,
    ),
    "a template": lambda stream, count: (list(fill_template(stream, count)), None),
    "reposts": lambda stream, count: ([f"RT @shop: {SPAM_TEXT}"] * count, None),
    "hashtags": lambda stream, count: (
        [f"{text} #WinBig #deal" for text in stream.make_background_texts(count)],
        None,
    ),
    "a short slogan": lambda stream, count: (["buy cheap phones"] * count, 3),
}


@pytest.mark.parametrize("count", [150, 2500])
@pytest.mark.parametrize("campaign", CAMPAIGNS)
def test_spam_is_not_a_story_and_does_not_mask_one(find_stream_stories, campaign, count):
    stream = add_bridge_story(PostStreamBuilder())
    texts, accounts = CAMPAIGNS[campaign](stream, count)
    [story] = find_stream_stories(
        stream.add_posts(texts, 14 * SECONDS_PER_HOUR, SECONDS_PER_HOUR, accounts)
    )
    assert set(story.keywords[:6]) == set(BRIDGE_TERMS)
    assert story.posts < 80


def test_many_authors_of_the_same_single_word_are_a_story(find_stream_stories):
    [story] = find_stream_stories(
        PostStreamBuilder().add_posts(["Temblor!"] * 30, 9 * SECONDS_PER_HOUR, 300)
    )
    assert (story.keywords[0], story.authors) == ("temblor", 30)


def test_a_daily_topic_is_not_a_story(find_stream_stories):
    stream = add_bridge_story(make_periodic_stream(SECONDS_PER_DAY, 4))
    assert [set(story.keywords[:6]) for story in find_stream_stories(stream)] == [set(BRIDGE_TERMS)]


def test_a_spike_of_background_posts_is_not_a_story(find_stream_stories):
    stream = PostStreamBuilder()
    assert (
        find_stream_stories(
            stream.add_posts(
                stream.make_background_texts(3000), 12 * SECONDS_PER_HOUR, SECONDS_PER_HOUR
            )
        )
        == []
    )


def test_an_event_that_dominates_the_recording_is_one_story_from_its_onset(find_stream_stories):
    stream = PostStreamBuilder(2 * SECONDS_PER_HOUR, post_count=500)
    [story] = find_stream_stories(
        stream.add_posts(
            stream.make_story_texts(BRIDGE_TERMS, 4000), SECONDS_PER_HOUR, SECONDS_PER_HOUR
        )
    )
    assert story.posts >= 4000
    assert abs(story.started_at - START_TIME - timedelta(hours=1)) < timedelta(seconds=30)


@pytest.mark.parametrize(("count", "years"), [(1, -8), (200, -54), (200, 75)])
def test_outlier_timestamps_do_not_mask_a_story(find_stream_stories, count, years):
    stream = add_bridge_story(PostStreamBuilder())
    [story] = find_stream_stories(
        stream.add_posts(stream.make_background_texts(count), years * 365 * SECONDS_PER_DAY, 60)
    )
    assert set(story.keywords[:6]) == set(BRIDGE_TERMS)


@pytest.mark.parametrize("method", ["ice", "compression"])
@pytest.mark.parametrize(
    "collection_start_days", [0, 1], ids=["a few backdated", "all fetched afterwards"]
)
def test_posts_dated_before_collection_began_do_not_mask_a_story(
    tmp_path, method, collection_start_days
):
    stream = add_bridge_story(PostStreamBuilder(SECONDS_PER_HOUR))
    stream.add_posts(
        stream.make_background_texts(0 if collection_start_days else 60),
        -9 * SECONDS_PER_HOUR,
        9 * SECONDS_PER_HOUR,
    )
    rows = to_collector_records(stream.rows, START_TIME + timedelta(days=collection_start_days))
    path = tmp_path / "posts.jsonl"
    path.write_text("\n".join(map(json.dumps, rows)))
    [story] = tocsin.discover(path, method)
    assert set(story.keywords[:6]) == set(BRIDGE_TERMS)


@pytest.mark.parametrize(
    ("texts", "seconds"),
    [([], 1), (["a b"], 1), (["!!"] * 50, SECONDS_PER_HOUR), (["fire here"] * 20, 0)],
)
def test_degenerate_input_gives_no_story(find_table_stories, texts, seconds):
    posts = PostStreamBuilder(post_count=0).add_posts(texts or ["x"], 1.5, seconds).to_table()
    assert find_table_stories(posts if texts else posts[:0]) == []


def test_posts_without_an_author_count_as_distinct_authors(find_stream_stories):
    stream = add_bridge_story(PostStreamBuilder())
    stream.rows = [row | {"author": None} for row in stream.rows]
    assert find_stream_stories(stream)[0].authors >= 55


def discover_in_recording(find_table_stories, data, name):
    posts = sort_posts(tocsin.read_posts(data / f"streams/{name}.jsonl.gz"))
    return posts["text"].to_pylist(), find_table_stories(posts)


def test_the_mendoza_quake_is_separated_from_the_football_match(find_table_stories, data):
    texts, results = discover_in_recording(find_table_stories, data, "spanish-2015")
    story, rows = next(result for result in results if result.story.keywords[0] == "mendoza")
    assert f"{story.started_at:%d %H:%M}" == "14 13:39"
    assert np.mean(["boca" in texts[row].lower() for row in rows]) < 0.01


def test_the_nicaragua_quake_ranks_first(find_table_stories, data):
    story = discover_in_recording(find_table_stories, data, "nicaragua-2016")[1][0].story
    assert {"temblor", "nicaragua"} <= set(story.keywords)
    latest = {"ice": "03:26", "compression": "03:27"}[story.method]
    assert "03:25" <= f"{story.started_at:%H:%M}" <= latest


def test_the_quiet_recording_has_no_story(find_table_stories, data):
    assert discover_in_recording(find_table_stories, data, "quiet-2016")[1] == []
