"""Trains a small CNN for a user's custom topic, on the frozen embeddings of the base CNN."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold, cross_val_predict
from tqdm import tqdm

from tocsin.errors import TocsinError
from tocsin.filtering.cnn_weights import HEADS, CnnWeights, Floats
from tocsin.filtering.training import keras_cnn, training_loop
from tocsin.filtering.training.synthetic_corpus import generate_synthetic_posts
from tocsin.filtering.training.vocabulary_builder import list_frequent_words, map_words_to_spellings
from tocsin.filtering.vocabulary import Vocabulary
from tocsin.runtime.tensorflow_loader import keras

FOLD_COUNT, MIN_POSTS_PER_LABEL = 4, 10  # Duplicates count as one post.
_CNN_CONFIG = keras_cnn.CnnConfig(filter_count=48, frozen_embeddings=("general",))
_SCHEDULE = training_loop.TrainingSchedule(epochs=3, batch_size=64, learning_rate=4e-3)
_TOPIC_DIMENSIONS = 16
_OVERSAMPLED_ROWS, _BACKGROUND_ROWS, _BACKGROUND_WEIGHT = 1500, 3000, 0.2


class TopicMetrics(NamedTuple):
    """The cross-validated metrics of a custom topic."""

    rows: int
    positives: int
    auc: float
    precision: float
    recall: float
    f1: float
    brier: float
    calibration_error: float


def train_topic_cnn(
    base_cnn: CnnWeights, topic: str, posts: pd.DataFrame, seed: int
) -> tuple[CnnWeights, TopicMetrics]:
    """Train and calibrate a CNN for `topic` on `posts`, which has `text` and HEADS.

    Raises TocsinError if either label has fewer than MIN_POSTS_PER_LABEL distinct posts.
    """
    vocabulary, embeddings = _extend_vocabulary(base_cnn, posts["text"].tolist(), seed)
    tokens = vocabulary.tokenize(pa.array(posts["text"]))
    labels = posts["related"].to_numpy(bool)
    groups = pd.factorize(np.array([row.tobytes() for row in tokens.split_by_post()], object))[0]
    positive_count, negative_count = len(set(groups[labels])), len(set(groups[~labels]))
    if min(positive_count, negative_count) < MIN_POSTS_PER_LABEL:
        raise TocsinError(
            f"{positive_count} different posts are about {topic} and {negative_count} are not. "
            f"Label at least {MIN_POSTS_PER_LABEL} of each; a few hundred in all work well."
        )
    # Labeled posts seldom represent the rest of a feed, so the synthetic corpus adds negatives.
    background = generate_synthetic_posts(1, seed).sample(_BACKGROUND_ROWS, random_state=seed)
    background = background[["text"]].assign(related=0, weight=_BACKGROUND_WEIGHT)

    def fit_network(rows: pd.DataFrame) -> keras.Model:
        repeats = max(1, round(_OVERSAMPLED_ROWS / len(rows)))
        examples = pd.concat([*[rows.assign(weight=1)] * repeats, background]).assign(topic=None)
        keras.utils.set_random_seed(seed)
        network = keras_cnn.build_network(embeddings, len(HEADS) + 1, _CNN_CONFIG)
        example_tokens = vocabulary.tokenize(pa.array(examples["text"]))
        targets = training_loop.examples_to_targets(examples, [topic])
        training_loop.train_network(network, example_tokens, targets, _SCHEDULE, seed)
        return network

    splitter = StratifiedGroupKFold(FOLD_COUNT, shuffle=True, random_state=seed)
    folds = list(splitter.split(labels, labels, groups))
    logits = np.empty((len(labels), 1))
    for train, test in tqdm(folds, "held-out folds", disable=None):
        logits[test] = keras_cnn.predict_logits(fit_network(posts.iloc[train]), tokens)[test, :1]
    platt = LogisticRegression()
    scores = cross_val_predict(platt, logits, labels, cv=folds, method="predict_proba")[:, 1]
    cnn = keras_cnn.network_to_weights(fit_network(posts), vocabulary, [topic])
    # Fold Platt scaling of `related` into the head.
    platt.fit(logits, labels)
    head, head_bias = cnn.head.copy(), cnn.head_bias.copy()
    head[:, 0] *= platt.coef_.item()
    head_bias[0] = head_bias[0] * platt.coef_.item() + platt.intercept_.item()
    return replace(cnn, head=head, head_bias=head_bias), _compute_metrics(labels, scores)


def _extend_vocabulary(
    cnn: CnnWeights, texts: list[str], seed: int
) -> tuple[Vocabulary, dict[str, Floats]]:
    """Return the vocabulary of `cnn` with the new words of `texts`, and embeddings for all."""
    spellings = dict(zip(cnn.vocabulary.words, cnn.vocabulary.spellings, strict=True))
    added = map_words_to_spellings(list_frequent_words(texts, 2), cnn.vocabulary.char_table)
    spellings |= {word: spelling for word, spelling in added.items() if word not in spellings}
    vocabulary = Vocabulary.from_spellings(spellings, cnn.vocabulary.char_table)
    vectors = np.hstack(list(cnn.embeddings.values()))
    is_used = np.bincount(vocabulary.tokenize(pa.array(texts)).ids, minlength=len(vocabulary)) > 0
    noise = np.random.default_rng(seed).normal(0, 0.1, (len(vocabulary), _TOPIC_DIMENSIONS))
    padded = np.pad(vectors, ((0, len(vocabulary) - len(vectors)), (0, 0)))
    return vocabulary, {"general": padded, "own": (noise * is_used[:, None]).astype(np.float32)}


def _compute_metrics(labels: NDArray[np.bool_], scores: NDArray[np.float64]) -> TopicMetrics:
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        labels, scores >= 0.5, average="binary", zero_division=0
    )
    bin_errors = np.bincount(np.minimum(scores * 10, 9).astype(int), scores - labels)
    auc, brier = metrics.roc_auc_score(labels, scores), metrics.brier_score_loss(labels, scores)
    values = auc, precision, recall, f1, brier, np.abs(bin_errors).sum() / len(labels)
    return TopicMetrics(len(labels), int(labels.sum()), *(round(float(x), 3) for x in values))
