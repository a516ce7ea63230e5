"""Posts from outside the shipped filter's training distribution, and label files for them."""

import csv
from datetime import timedelta
from itertools import product
from random import Random

from tests.support.commands import make_flat_post
from tocsin.demo.synthetic_posts import SAMPLE_START
from tocsin.filtering.training.synthetic_corpus import generate_synthetic_posts

_PREFIXES = ("", "oi", "well", "mate", "right", "crikey", "look", "hey", "so", "ok", "wait", "yo")
_SUFFIXES = (
    "",
    "again",
    "now",
    "here",
    "tonight",
    "folks",
    "people",
    "today",
    "already",
    "friends",
)
_SLANG = ("the old bull is kicking", "old bull kicking hard", "that old bull just kicked")


def make_slang_texts():
    """Return firsthand earthquake texts that use the unknown slang term "old bull"."""
    texts = [" ".join(filter(None, words)) for words in product(_PREFIXES, _SLANG, _SUFFIXES)]
    return Random(0).sample(texts, 300)


def make_firsthand_texts():
    """Return firsthand earthquake texts from the filter's training distribution."""
    return (
        generate_synthetic_posts(2, 0)
        .query("topic == 'earthquake' and kind == 'firsthand'")["text"]
        .tolist()
    )


def make_spaced_posts(name, texts, before=SAMPLE_START):
    """Return `texts` as posts up to `before`, too far apart to raise an event."""
    times = (before - timedelta(minutes=20 * (index + 1)) for index in range(len(texts)))
    return [
        make_flat_post(f"{name}{index}", time.isoformat(), text=text)
        for index, (time, text) in enumerate(zip(times, texts, strict=True))
    ]


def write_label_file(path, posts, **labels):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(
            [["id", *labels], *([post["id"], *labels.values()] for post in posts)]
        )
    return path


def make_two_week_drift_posts():
    """Return a week of posts about floods, then a week about a card game named "flood"."""
    real = generate_synthetic_posts(3, 0).query("topic == 'flood' and lang == 'en'")["text"]
    real = real[real.str.contains("flood", case=False)][:400]
    game = ("flood deck wins the tournament", "traded my flood card", "flood booster pack opened")
    game_texts = [" ".join(filter(None, words)) for words in product(_PREFIXES, game, _SUFFIXES)]
    return [
        *make_spaced_posts("real", real, SAMPLE_START - timedelta(days=7)),
        *make_spaced_posts("game", game_texts),
    ]
