"""Generates streams of real crisis posts among everyday posts, daily habits and spam.

Every text is real, or derived from a real one. Authors and times are random, except for the
intervals between an event's posts.
"""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.random import Generator

from tocsin.discovery.story import sort_posts
from tocsin.filtering.training.public_datasets import load_background_posts, load_crisislex_t26
from tocsin.posts import parse_dataframe
from tocsin.timestamps import SECONDS_PER_DAY, SECONDS_PER_HOUR

TUNING_SEEDS, TEST_SEEDS = range(9), range(100, 108)
START_TIME = datetime(2024, 1, 1, tzinfo=UTC)
DURATION_DAYS = 4
EVENT_COUNT = 7
_EVENT_POST_FRACTION = 0.01  # of the stream, for all its events together
_DAILY_AMPLITUDE = 0.6  # The peak, at 18:00, is four times the trough.
_AUTHOR_COUNT = 60_000
# Everyday posts that match a pattern are moved to that hour of a random day.
_HABIT_HOURS = {
    r"\b(?:morning|breakfast|coffee)\b": 7.5,
    r"\b(?:lunch|brunch|pizza|tacos?)\b": 12.5,
    r"\b(?:sunset|dinner)\b": 19,
    r"\b(?:concert|disneyland)\b": 21,
}


class StreamSourceTexts(NamedTuple):
    """The texts from which streams are sampled."""

    background_texts: list[str]
    posts_by_crisis: dict[str, pd.DataFrame]  # `text` and `time` of each one's busiest day


class SyntheticStream(NamedTuple):
    """Sorted posts, and the origin of each: everyday, event:NAME, spam:NAME or habit:HOUR."""

    posts: pa.Table
    origins: np.ndarray


def read_source_texts(data_directory: Path, tuning: bool) -> StreamSourceTexts:
    """Return the texts in `data_directory`: every third crisis for `tuning`, else the other 17."""
    related = load_crisislex_t26(data_directory).query("informativeness.str.startswith('Related')")
    related = related.assign(time=(related["id"].astype(np.int64).to_numpy() >> 22) / 1e3)
    crises = {
        str(name): _select_busiest_day(posts.sort_values("time"))
        for index, (name, posts) in enumerate(related.groupby("event"))
        if (index % 3 == 0) == tuning
    }
    splits = (load_background_posts(data_directory, held_out) for held_out in (False, True))
    return StreamSourceTexts([text for rows in splits for text in rows["text"].to_pylist()], crises)


def generate_synthetic_stream(
    sources: StreamSourceTexts, seed: int, event_count: int = EVENT_COUNT, size: int = 76_000
) -> SyntheticStream:
    """Return `size` everyday posts, six spam campaigns and `event_count` crises from `sources`."""
    rng = np.random.default_rng(seed)
    background, crises = sources
    texts = [background[index] for index in rng.permutation(len(background))]
    parts = [_generate_everyday_posts(rng, texts[:size]), *_generate_spam(rng, texts[size:])]
    sizes = rng.uniform(1, 3, event_count)  # Some events are three times the size of others.
    sizes *= _EVENT_POST_FRACTION * sum(map(len, parts)) / sizes.sum() if event_count else 0
    names = rng.choice(list(crises), event_count, replace=False)
    for name, post_count in zip(names, sizes, strict=True):
        parts.append(_sample_event_posts(rng, name, crises[name], int(post_count)))
    rows = pd.concat(parts, ignore_index=True).sample(frac=1, random_state=rng)
    times = START_TIME + pd.to_timedelta(rows["time"].round(), unit="s")
    frame = rows[["text", "author"]].assign(created_at=times, id=list(map(str, range(len(rows)))))
    posts = sort_posts(parse_dataframe(frame.reset_index(drop=True)).posts)
    row_indices = posts["id"].cast(pa.int64()).to_numpy()
    return SyntheticStream(posts, rows["origin"].to_numpy(str)[row_indices])


def _select_busiest_day(posts: pd.DataFrame) -> pd.DataFrame:
    times = posts["time"].to_numpy()
    ends = times.searchsorted(times + SECONDS_PER_DAY)
    first = int(np.argmax(ends - np.arange(len(times))))
    return posts[["text", "time"]].iloc[first : ends[first]]


def _build_frame(origin: object, texts: list[str], times: object, authors: object) -> pd.DataFrame:
    return pd.DataFrame({"origin": origin, "text": texts, "time": times, "author": authors})


def _sample_authors(rng: Generator, count: int) -> list[str]:
    """Return `count` authors from a skewed distribution: a few post often, and most post once."""
    return [f"p{number}" for number in (_AUTHOR_COUNT * rng.random(count) ** 2).astype(int)]


def _generate_everyday_posts(rng: Generator, texts: list[str]) -> pd.DataFrame:
    grid = np.linspace(0, DURATION_DAYS * SECONDS_PER_DAY, 10_000)
    phases = 2 * np.pi * (grid - 18 * SECONDS_PER_HOUR) / SECONDS_PER_DAY
    cumulative = (1 + _DAILY_AMPLITUDE * np.cos(phases)).cumsum()
    times = np.interp(rng.uniform(cumulative[0], cumulative[-1], len(texts)), cumulative, grid)
    origins = np.full(len(texts), "everyday", object)
    for pattern, hour in _HABIT_HOURS.items():
        search = re.compile(pattern, re.IGNORECASE).search
        rows = [row for row, text in enumerate(texts) if search(text)]
        days = rng.integers(DURATION_DAYS, size=len(rows))
        times[rows] = days * SECONDS_PER_DAY + rng.normal(hour, 0.6, len(rows)) * SECONDS_PER_HOUR
        origins[rows] = f"habit:{hour}"
    return _build_frame(origins, texts, times, _sample_authors(rng, len(texts)))


def _sample_event_posts(rng: Generator, name: str, crisis: pd.DataFrame, size: int) -> pd.DataFrame:
    posts = crisis.sample(min(size, len(crisis)), random_state=rng)
    start = rng.uniform(0.25, DURATION_DAYS - 1) * SECONDS_PER_DAY
    times = (posts["time"] - crisis["time"].min() + start).to_numpy()
    authors = _sample_authors(rng, len(posts))
    return _build_frame(f"event:{name}", posts["text"].tolist(), times, authors)


def _generate_spam(rng: Generator, texts: list[str]) -> Iterator[pd.DataFrame]:
    """Yield campaigns made from `texts`, each as sudden as an event and larger than most."""
    long_texts = (text for text in texts if len(text.split()) >= 16 and "@" not in text)
    other_texts = reversed(texts)

    def draw_token() -> str:
        return "".join(rng.choice(list("bcdfghklmnprstvz"), 7))

    def generate_duplicates(size: int) -> list[str]:
        text = next(long_texts)
        tokens = ((draw_token(), draw_token(), draw_token()) for _ in range(size))
        return [f"@{user} {text} https://example.org/{path} {end}" for user, path, end in tokens]

    def generate_from_template(size: int) -> list[str]:
        """Fill a third of a template's words from four choices each."""
        template = f"{next(long_texts)} #{draw_token()}".split()
        choices = " ".join(texts[-200:]).split()
        slots = [rng.choice(choices, 4) if rng.random() < 1 / 3 else [word] for word in template]
        return [" ".join(rng.choice(slot) for slot in slots) for _ in range(size)]

    def generate_same_hashtags(size: int) -> list[str]:
        hashtags = f"#{draw_token()} #{draw_token()} #{draw_token()}"
        return [f"{next(other_texts)} {hashtags}" for _ in range(size)]

    def generate_varied_texts(size: int) -> list[str]:
        """Vary the texts as an event's vary, so that only their authors identify them as spam."""
        tags = [f"#{draw_token()}" for _ in range(10)]
        return [" ".join([next(other_texts), *rng.choice(tags, 3, False)]) for _ in range(size)]

    def generate_reposts(size: int) -> list[str]:
        return [f"RT @{draw_token()}: {next(long_texts)}"] * size

    campaigns = {
        "copies": (generate_duplicates, None),
        "template": (generate_from_template, None),
        "hashtags": (generate_same_hashtags, None),
        "one account": (generate_varied_texts, 1),
        "ring": (generate_varied_texts, 8),
        "one post reposted": (generate_reposts, None),
    }
    for name, (generate_texts, account_count) in campaigns.items():
        size, hours = int(rng.integers(100, 300)), rng.uniform(0.5, 8)
        start = rng.uniform(0, DURATION_DAYS * SECONDS_PER_DAY - hours * SECONDS_PER_HOUR)
        times = start + rng.random(size) * hours * SECONDS_PER_HOUR
        accounts = [f"{name}{number}" for number in rng.integers(account_count or 1, size=size)]
        spam = generate_texts(size)
        authors = accounts if account_count else _sample_authors(rng, size)
        yield _build_frame(f"spam:{name}", spam, times, authors)
