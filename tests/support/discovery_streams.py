"""Small synthetic streams for the tests of discovery."""

from datetime import UTC, datetime, timedelta
from itertools import product

import numpy as np
import pyarrow as pa

from tests.support.commands import make_bluesky_record
from tocsin.discovery.corpus import Corpus
from tocsin.discovery.story import sort_posts
from tocsin.posts import parse_dataframe
from tocsin.timestamps import SECONDS_PER_DAY, SECONDS_PER_HOUR

START_TIME = datetime(2024, 5, 1, tzinfo=UTC)
_WORDS = ["".join(letters) for letters in product("bdfgklmnprstvz", "aeiou", "dklmnrst", "aeiou")]
_ZIPF_WEIGHTS = 1 / np.arange(10, len(_WORDS) + 10)
BRIDGE_TERMS = ["bridge", "collapse", "harbour", "rescue", "divers", "closed"]
CIRCUS_TERMS = ["elephant", "circus", "escaped", "keeper", "parade", "trunk"]


class PostStreamBuilder:
    """`post_count` background posts over `seconds`, to which a test adds stories or spam."""

    def __init__(self, seconds=SECONDS_PER_DAY, post_count=3000, seed=0):
        self.rng = np.random.default_rng(seed)
        self.duration_seconds = seconds
        self.rows = []
        self.add_posts(self.make_background_texts(post_count), 0, seconds)

    def make_background_texts(self, count, length=10):
        indices = self.rng.choice(
            len(_WORDS), (count, length), p=_ZIPF_WEIGHTS / _ZIPF_WEIGHTS.sum()
        )
        return [" ".join(_WORDS[index] for index in row) for row in indices]

    def make_story_texts(self, words, count=60, separator=" "):
        """Return `count` texts that each contain three of `words`, joined by `separator`."""
        prefixes = (separator.join(self.rng.choice(words, 3, replace=False)) for _ in range(count))
        pairs = zip(prefixes, self.make_background_texts(count, 7), strict=True)
        return [f"{prefix} {background}" for prefix, background in pairs]

    def add_posts(self, texts, start, length, accounts=None):
        """Add `texts` in `length` seconds from `start`, by new authors or by `accounts` bots."""
        for index, text in enumerate(texts):
            author = f"ring{index % accounts}" if accounts else f"author{len(self.rows)}"
            time = START_TIME + timedelta(seconds=start + self.rng.random() * length)
            self.rows.append(
                {"id": str(len(self.rows)), "text": text, "author": author, "created_at": time}
            )
        return self

    def to_table(self):
        return sort_posts(parse_dataframe(pa.Table.from_pylist(self.rows)).posts)

    def to_corpus(self):
        return Corpus.from_table(self.to_table())


def to_collector_records(rows, since):
    """Return `rows` as the records of a collector that started at `since`."""
    return [
        make_bluesky_record(row["id"], row["created_at"].isoformat(), row["text"], row["author"])
        | {"received_at": max(row["created_at"], since).isoformat()}
        for row in rows
    ]


def add_bridge_story(stream):
    return stream.add_posts(
        stream.make_story_texts(BRIDGE_TERMS),
        stream.duration_seconds * 0.6,
        stream.duration_seconds / 40,
    )


def make_periodic_stream(period, cycle_count):
    stream = PostStreamBuilder(period * cycle_count)
    for cycle in range(cycle_count):
        stream.add_posts(
            stream.make_story_texts(CIRCUS_TERMS),
            cycle * period + 8 * SECONDS_PER_HOUR,
            SECONDS_PER_HOUR,
        )
    return stream


def make_two_story_stream():
    """Return a bridge story from 09:00 to 10:00, and a larger circus story from 15:00 to 16:00."""
    stream = PostStreamBuilder()
    stream.add_posts(stream.make_story_texts(BRIDGE_TERMS), 9 * SECONDS_PER_HOUR, SECONDS_PER_HOUR)
    return stream.add_posts(
        stream.make_story_texts(CIRCUS_TERMS, 90), 15 * SECONDS_PER_HOUR, SECONDS_PER_HOUR
    )
