"""Compares the filter with fastText and Keras, on one core, from raw text to probabilities.

Run it as `python -m benchmarks.filter [MODEL]`, with the public data in $TOCSIN_DATA.
"""

# ruff: noqa: E402

import os
import sys
import tempfile
import time
from pathlib import Path

# Must run before any library sizes its thread pool.
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
os.environ["TF_CPP_MIN_LOG_LEVEL"] = "2"

import fasttext
import numpy as np
import pyarrow as pa

from tocsin.filtering.classifier_loader import load_classifier
from tocsin.filtering.cnn_weights import logits_to_probabilities, read_cnn
from tocsin.filtering.training import public_datasets
from tocsin.filtering.training.keras_cnn import (
    build_paper_network,
    predict_logits,
    weights_to_network,
)
from tocsin.filtering.training.synthetic_corpus import generate_synthetic_posts
from tocsin.model_bundle import GENERAL_CNN_FILE, load_model

ROUND_COUNT = 7


def load_labeled_texts(data):
    """Return the distinct real texts in `data`, shuffled, and their fastText training labels."""
    labels = dict.fromkeys(public_datasets.load_background_posts(data)["text"].to_pylist(), "none")
    for crises in (
        public_datasets.load_crisislex_t26(data),
        public_datasets.load_crisislex_t6(data),
    ):
        labels.update(zip(crises["text"], crises["topic"], strict=True))
    labels = {" ".join(text.split()): label for text, label in labels.items()}
    texts = list(labels)
    np.random.default_rng(0).shuffle(texts)
    return texts, labels


def train_fasttext(labels):
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        file.writelines(f"__label__{label} {text}\n" for text, label in labels.items())
        file.flush()
        return fasttext.train_supervised(file.name, wordNgrams=2, epoch=2, thread=1, verbose=0)


def measure_rates(scorers, posts, round_count):
    """Return the median posts/s of each of `scorers`, interleaved to equalize the noise."""
    seconds = {name: [] for name in scorers}
    for _ in range(round_count + 1):
        for name, score in scorers.items():
            start = time.perf_counter()
            score(posts)
            seconds[name].append(time.perf_counter() - start)
    return {name: len(posts) / np.median(durations[1:]) for name, durations in seconds.items()}


def main():
    texts, labels = load_labeled_texts(Path(os.environ["TOCSIN_DATA"]))
    model = load_model(*sys.argv[1:])
    fasttext_model = train_fasttext(labels)
    # Both start from a Python list of strings.
    scorers = {
        "tocsin": lambda posts: load_classifier(model).score_texts(pa.array(posts)),
        "fastText": lambda posts: fasttext_model.predict(posts, k=-1),
    }
    japanese_texts = generate_synthetic_posts(10, 0).query("lang == 'ja'")["text"].tolist()
    inputs = {
        "real posts": texts,
        "real posts, 1,000 of them": texts[:1000],
        "long posts (ten joined)": [" ".join(texts[i : i + 10]) for i in range(0, 100_000, 10)],
        "Japanese (model-written)": japanese_texts,
    }
    for name, posts in inputs.items():
        tocsin_rate, fasttext_rate = measure_rates(scorers, posts, ROUND_COUNT).values()
        print(
            f"{name}: {len(posts):,}. {tocsin_rate:,.0f}/s,"
            f" fastText {fasttext_rate:,.0f}/s: {tocsin_rate / fasttext_rate:.1f}x"
        )

    cnn = read_cnn(model.directory / GENERAL_CNN_FILE)

    def create_keras_scorer(network):
        return lambda posts: logits_to_probabilities(
            predict_logits(network, cnn.vocabulary.tokenize(pa.array(posts)))
        )

    networks = {
        "the same CNN": weights_to_network(cnn),
        "the paper's CNN": build_paper_network(len(cnn.vocabulary)),
    }
    keras_scorers = {name: create_keras_scorer(network) for name, network in networks.items()}
    rates = measure_rates({"tocsin": scorers["tocsin"], **keras_scorers}, texts[:20_000], 2)
    for name in keras_scorers:
        print(f"Keras, {name}: {rates[name]:,.0f}/s: {rates['tocsin'] / rates[name]:.0f}x")


if __name__ == "__main__":
    main()
