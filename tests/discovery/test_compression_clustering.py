from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.discovery_streams import PostStreamBuilder, make_two_story_stream
from tocsin.columnar.conversion import to_numpy, to_string_array
from tocsin.discovery.compression_clustering import CompressionClusterer
from tocsin.discovery.term_extraction import tokenize_texts
from tocsin.timestamps import MICROS_PER_DAY, MICROS_PER_SECOND, SECONDS_PER_HOUR

POSTS = make_two_story_stream().to_table()


def cluster_posts(clusterer, posts):
    return clusterer.assign_clusters(tokenize_texts(posts["text"]), to_numpy(posts["created_at"]))


def get_labels_with_word(stream, word):
    posts = stream.to_table()
    labels, _ = cluster_posts(CompressionClusterer(), posts)
    return labels[[word in text for text in posts["text"].to_pylist()]]


@settings(max_examples=8)
@given(st.lists(st.integers(0, len(POSTS)), max_size=5))
def test_labels_and_positions_do_not_depend_on_batching(split_indices):
    clusterer, edges = CompressionClusterer(), [0, *sorted(split_indices), len(POSTS)]
    parts = [cluster_posts(clusterer, POSTS[start:stop]) for start, stop in pairwise(edges)]
    for expected, actual_parts in zip(
        cluster_posts(CompressionClusterer(), POSTS), zip(*parts, strict=True), strict=True
    ):
        assert np.array_equal(expected, np.concatenate(actual_parts))


def test_each_event_gets_its_own_cluster():
    bridge, circus = (
        np.bincount(get_labels_with_word(make_two_story_stream(), word))
        for word in ("divers", "trunk")
    )
    assert all(sizes.max() > 0.8 * sizes.sum() for sizes in (bridge, circus))
    assert bridge.argmax() != circus.argmax()


def test_a_gap_expires_a_high_rate_cluster_but_not_a_low_rate_one():
    def count_clusters(length):
        stream = PostStreamBuilder(post_count=12_000)
        stream.add_posts(["harbour bridge collapse"] * 40, 12 * SECONDS_PER_HOUR - length, length)
        stream.add_posts(["harbour bridge collapse"], 14 * SECONDS_PER_HOUR, 1)
        return len(set(get_labels_with_word(stream, "harbour")))

    assert (count_clusters(600), count_clusters(6 * SECONDS_PER_HOUR)) == (2, 1)


@pytest.mark.slow
def test_an_active_cluster_is_not_evicted_when_the_slots_overflow():
    words = ["".join(chr(97 + int(digit)) for digit in f"{n:06}") for n in range(40_000)]
    words[1000::20] = ["harbour bridge collapse"] * len(words[1000::20])
    times = np.minimum(np.arange(len(words)), 1000) * MICROS_PER_SECOND  # in a spike, none expires
    labels, _ = CompressionClusterer().assign_clusters(
        tokenize_texts(to_string_array(words)), times
    )
    assert len(set(labels[1000::20])) == 1
    assert len(set(labels)) == len(set(words))


def test_one_wrong_date_does_not_stop_the_clock():
    times = to_numpy(POSTS["created_at"]).copy()
    times[500] += 1000 * MICROS_PER_DAY
    _, positions = CompressionClusterer().assign_clusters(tokenize_texts(POSTS["text"]), times)
    assert positions[-1, 0] == len(POSTS)
