"""Evaluates the filter on the examples held out of its training, by source, language and topic."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
from sklearn.metrics import roc_auc_score

from tocsin.evaluation.cross_validation import add_duplicate_keys, exclude_test_posts
from tocsin.filtering.cnn_weights import HEADS
from tocsin.filtering.post_classifier import PostClassifier
from tocsin.filtering.training.labeled_examples import load_base_examples


def evaluate_filter_on_held_out(classifier: PostClassifier, data_directory: Path) -> pa.Table:
    """Return the metrics of `classifier` on each subset of the held-out examples."""
    examples = load_held_out_examples(data_directory)
    scores = classifier.score_texts(pa.array(examples["text"])).to_pandas()
    subsets = _iterate_subsets(examples.join(scores, rsuffix="_predicted"))
    rows = [{"part": name, "posts": len(rows), **_compute_metrics(rows)} for name, rows in subsets]
    return pa.Table.from_pylist(rows)


def load_held_out_examples(data_directory: Path) -> pd.DataFrame:
    """Return the held-out examples that do not occur in training, even as part of another."""
    train = add_duplicate_keys(load_base_examples(data_directory, 0, False))
    test = add_duplicate_keys(load_base_examples(data_directory, 0, True))
    # Training concatenates any everyday line, held out or not, with other lines.
    return exclude_test_posts(test[test["kind"] != "everyday"], train).reset_index(drop=True)


def _iterate_subsets(scored: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    written = scored[scored["origin"] == "written"]
    public = scored.drop(written.index)
    yield from scored.groupby("origin")
    for column, posts in (("lang", written), ("topic", written), ("topic", public)):
        for name, subset in posts.groupby(column):
            yield f"{'written' if posts is written else 'public'} {name}", subset


def _compute_metrics(posts: pd.DataFrame) -> dict[str, float | None]:
    related = posts[posts["related"] == 1]
    is_flagged = posts["firsthand_predicted"] >= 0.5
    metrics = {f"{h}_auc": _compute_auc(related if h == "informative" else posts, h) for h in HEADS}
    metrics["topic_right"] = (related["topic_predicted"] == related["topic"]).mean()
    metrics["firsthand_found"] = is_flagged[posts["firsthand"] == 1].mean()
    metrics["firsthand_false"] = is_flagged[posts["firsthand"] == 0].mean()
    return {name: None if pd.isna(x) else round(float(x), 4) for name, x in metrics.items()}


def _compute_auc(posts: pd.DataFrame, head: str) -> float:
    labeled = posts.dropna(subset=head)
    if labeled[head].nunique() != 2:
        return float("nan")
    return float(roc_auc_score(labeled[head], labeled[f"{head}_predicted"]))
