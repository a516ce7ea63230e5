"""The classification metrics of a model on held-out posts."""

from functools import lru_cache
from typing import Any

import pandas as pd
import pyarrow as pa

from tocsin.filtering.classifier_loader import load_classifier
from tocsin.filtering.cnn_weights import HEADS
from tocsin.filtering.training.synthetic_corpus import generate_synthetic_posts
from tocsin.model_bundle import ModelBundle
from tocsin.retraining.promotion_gate import split_train_test
from tocsin.warehouse import Warehouse, labels

MetricsRow = dict[str, Any]


@lru_cache(maxsize=4)
def evaluate_on_corpus(model: ModelBundle) -> list[MetricsRow]:
    """Return the metrics of `model` on the held-out lines of the model-written corpus."""
    return compute_head_metrics(model, generate_synthetic_posts(1, seed=0, held_out=True), "corpus")


def evaluate_on_labels(
    model: ModelBundle, warehouse: Warehouse, *, retrained: bool
) -> list[MetricsRow]:
    """Score `model` on the user's labels in `warehouse`: only the test split if `retrained`."""
    posts = labels.read_labeled_posts(warehouse).to_pandas()
    posts = posts[posts["source"] != "report"]
    if retrained and len(posts):
        _, posts = split_train_test(posts)
    return compute_head_metrics(model, posts, "labels")


def compute_head_metrics(model: ModelBundle, posts: pd.DataFrame, name: str) -> list[MetricsRow]:
    """Return a row of the set `name` for each head of `model` that has labels in `posts`."""
    outputs = load_classifier(model).score_texts(pa.array(posts["text"], pa.string())).to_pandas()
    rows = []
    for head in HEADS:
        if (mask := posts[head].notna().to_numpy()).any():
            expected, scores = posts[head][mask].to_numpy(bool), outputs[head][mask]
            predicted = (scores >= 0.5).to_numpy()
            positives, true_positives = int(expected.sum()), (expected & predicted).sum()
            mann_whitney_u = scores.rank()[expected].sum() - positives * (positives + 1) / 2
            metrics = {
                "auc": _compute_ratio(mann_whitney_u, positives * (len(expected) - positives)),
                "precision": _compute_ratio(true_positives, predicted.sum()),
                "recall": _compute_ratio(true_positives, positives),
            }
            rows.append({"set": name, "head": head, "posts": len(expected), **metrics})
    return rows


def _compute_ratio(numerator: float, denominator: float) -> float | None:
    return round(float(numerator / denominator), 3) if denominator else None
