"""The promotion gate: a test set that the filter did not label, and a backtest on stored posts."""

from collections.abc import Iterator

import pandas as pd
import pyarrow as pa

from tocsin.detection.event import Event
from tocsin.filtering.classifier_loader import load_classifier
from tocsin.filtering.cnn_weights import HEADS
from tocsin.filtering.training.synthetic_corpus import generate_synthetic_posts
from tocsin.model_bundle import ModelBundle
from tocsin.retraining.post_history import PostHistory
from tocsin.text import near_duplicates

_TEST_FRACTION, _SEED_COUNT, _MIN_Z_SCORE = 0.2, 3, 2


def split_train_test(labeled: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Split the `labeled` posts into a training set and a test set.

    A text always gets the same side. Labels from reports are heuristic, so they are never tested.
    """
    held_out = near_duplicates.compute_held_out_mask(labeled["text"], _TEST_FRACTION)
    keys = pd.Series(near_duplicates.compute_near_duplicate_keys(labeled["text"]), labeled.index)
    unseen = ~keys.isin(keys[~held_out])  # A truncated copy may be in the training set.
    return labeled[~held_out], labeled[unseen & (labeled["source"] != "report")]


def list_rejection_reasons(
    candidate: ModelBundle,
    current: ModelBundle,
    base: ModelBundle,
    labeled: pd.DataFrame,
    history: PostHistory,
    tolerance: float,
) -> list[str]:
    """Compare `candidate` with `current` on `labeled` and `history`, allowing for `tolerance`.

    On the corpus it must also match `base`, its oldest ancestor, or small losses would accumulate.
    """
    samples = [generate_synthetic_posts(1, seed, held_out=True) for seed in range(_SEED_COUNT)]
    corpus = pd.concat(samples).reset_index(names="text_key").astype(dict.fromkeys(HEADS, float))
    _, test_set = split_train_test(labeled)
    test_set = test_set.assign(text_key=test_set["text"].map(near_duplicates.extract_letters))
    comparisons = [("the corpus", corpus, model) for model in dict.fromkeys([current, base])]
    reasons = [f"lacks the topic {name}" for name in current.topics if name not in candidate.topics]
    for name, posts, baseline in [*comparisons, ("your labels", test_set, current)]:
        losses = _describe_error_increases(candidate, baseline, posts, tolerance)
        reasons += [f"worse than {baseline.version} on {name}, {loss}" for loss in losses]
    before, after = history.detect_events(current), history.detect_events(candidate)
    return [*reasons, *describe_alert_regressions(before, after, history.confirmed_events, labeled)]


def _compute_post_errors(model: ModelBundle, posts: pd.DataFrame) -> pd.DataFrame:
    """Return the squared error of each head of `model` on `posts`, and the 0-1 topic error."""
    scores = load_classifier(model).score_texts(pa.array(posts["text"], pa.string())).to_pandas()
    scores.index = posts.index
    # A post that gets no topic is already an error of `related`.
    has_topics = scores["topic"].notna() & posts["topic"].notna()
    is_wrong_topic = scores["topic"] != posts["topic"]
    squared = (scores[list(HEADS)] - posts[list(HEADS)]) ** 2
    return squared.assign(topic=is_wrong_topic.astype(float).where(has_topics))


def describe_alert_regressions(
    before: list[Event], after: list[Event], confirmed: list[Event], labeled: pd.DataFrame
) -> Iterator[str]:
    """Yield the `confirmed` events lost from `before` to `after`, and new alerts not `labeled`."""
    for event in confirmed:
        if any(map(event.is_duplicate_of, before)) and not any(map(event.is_duplicate_of, after)):
            yield f"loses the confirmed {event.topic} {event.id}"
    firsthand_keys = set(labeled.query("related == 1 and firsthand != 0")["post_key"])
    for event in (event for event in after if not event.weak):  # A weak event raises no alert.
        firsthand_count = sum(post.post_key in firsthand_keys for post in event.first_posts)
        is_new = not any(map(event.is_duplicate_of, [*before, *confirmed]))
        if is_new and 2 * firsthand_count <= len(event.first_posts):
            yield f"adds a false {event.topic} alert at {event.alerted_at:%Y-%m-%dT%H:%M:%SZ}"


def _describe_error_increases(
    candidate: ModelBundle, baseline: ModelBundle, posts: pd.DataFrame, tolerance: float
) -> Iterator[str]:
    if posts.empty:
        return
    deltas = _compute_post_errors(candidate, posts) - _compute_post_errors(baseline, posts)
    for column, title in (("topic", "topic"), ("lang", "language")):
        # The errors of near-duplicates are correlated, so they count once.
        per_text = deltas.groupby([posts[column].fillna("none"), posts["text_key"]]).mean()
        for group, rows in per_text.groupby(level=0):
            # Any training flips a few borderline posts, which would dominate a small group.
            is_significant = (rows.sum() > 1) & (rows.mean() > _MIN_Z_SCORE * rows.sem())
            worse = (rows.mean() > tolerance) & is_significant
            for head, increase in rows.mean()[worse].items():
                yield f"{title} {group}: the error of `{head}` rises by {increase:.3f}"
