import errno
import tracemalloc

import numpy as np
import pyarrow as pa
import pytest

from tests.support.discovery_streams import PostStreamBuilder, make_two_story_stream
from tocsin.discovery import corpus, external_sort
from tocsin.discovery.corpus import Corpus
from tocsin.discovery.method_registry import find_stories
from tocsin.discovery.story import sort_posts
from tocsin.errors import TocsinError
from tocsin.posts import parse_dataframe


@pytest.fixture
def small_size_limits(monkeypatch):
    """Lower the size limits, so that a few thousand posts take the code path of many millions."""
    monkeypatch.setattr(corpus, "_MAX_IN_MEMORY_BYTES", 1000)
    monkeypatch.setattr(external_sort, "_RUN_BYTES", 50_000)
    monkeypatch.setattr(external_sort, "CHUNK_BYTES", 30_000)
    monkeypatch.setattr(corpus, "_INDEX_BLOCK_ENTRIES", 5000)


def make_batches(rows, size=200):
    parsed = parse_dataframe(pa.Table.from_pylist(rows))
    return [
        parsed._replace(posts=parsed.posts[start : start + size])
        for start in range(0, len(rows), size)
    ]


@pytest.mark.parametrize("method", ["ice", "compression"])
def test_shuffled_and_duplicated_posts_on_disk_give_the_same_stories(request, method):
    stream = make_two_story_stream()
    for row in stream.rows[::2]:  # so that many share a time
        row["created_at"] = row["created_at"].replace(second=1, microsecond=0)
    expected = find_stories(stream.to_corpus(), method)
    request.getfixturevalue("small_size_limits")
    rows = stream.rng.permutation(stream.rows + stream.rows[::3]).tolist()

    loaded = external_sort.read_corpus(make_batches(rows))
    actual = find_stories(loaded, method)

    assert len(actual) == 2
    assert [(s, rows.tolist()) for s, rows in actual] == [(s, r.tolist()) for s, r in expected]
    assert loaded.fetch_posts(np.arange(len(loaded)))["post_key"] == stream.to_table()["post_key"]


def test_the_first_read_of_two_duplicates_is_kept():
    [batch] = make_batches(PostStreamBuilder(post_count=2).rows)
    posts = sort_posts(batch.posts)[::-1]
    keys = pa.array([posts["post_key"][0].as_py()] * 2)
    loaded = external_sort.read_corpus(
        [batch._replace(posts=posts.set_column(0, "post_key", keys))]
    )
    assert loaded.fetch_posts(np.arange(len(loaded)))["id"] == posts["id"][:1]


def test_retained_memory_does_not_grow_with_the_length_of_posts(small_size_limits):
    def measure_retained_memory(length):
        stream = PostStreamBuilder(post_count=0)
        texts = stream.make_background_texts(1000, length)
        batches = make_batches(stream.add_posts(texts, 0, 3600).rows, 20)
        before = pa.total_allocated_bytes()
        tracemalloc.start()
        loaded = external_sort.read_corpus(batches)
        size = tracemalloc.get_traced_memory()[0] + pa.total_allocated_bytes() - before
        tracemalloc.stop()
        return size, len(loaded.term_ids)

    Corpus.from_table(PostStreamBuilder(post_count=5).to_table())  # compiles
    short_bytes, short_terms = measure_retained_memory(20)
    long_bytes, long_terms = measure_retained_memory(200)
    assert long_bytes - short_bytes < long_terms - short_terms  # under one byte per term


def test_a_full_disk_error_suggests_tmpdir(monkeypatch):
    def fail_write(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(corpus.SpooledTemporaryFile, "write", fail_write)
    with pytest.raises(TocsinError, match=r"No space left.*TMPDIR"):
        external_sort.read_corpus(make_batches(PostStreamBuilder(post_count=5).rows))
