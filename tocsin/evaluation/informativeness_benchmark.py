"""Tables 5 and 6 of Nguyen et al.: informative posts among the related ones, 10-fold."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
from sklearn.metrics import accuracy_score, roc_auc_score
from tqdm import tqdm

from tocsin.evaluation import crisislex
from tocsin.evaluation.cross_validation import build_fold_masks, exclude_test_posts
from tocsin.evaluation.dot_plot import plot_results
from tocsin.evaluation.fold_trainer import FoldTrainer, predict_head_logits
from tocsin.evaluation.label_distillation import SoftLabeler
from tocsin.filtering.training.training_loop import TrainingSchedule

_FLOODS = {
    "Philippines": "2012_Philipinnes_floods",
    "Colorado": "2013_Colorado_floods",
    "Queensland": "2013_Queensland_floods",
    "Manila": "2013_Manila_floods",
}
EVENTS = {**_FLOODS, "Australia": "2013_Australia_bushfire"}
_POOLED = "floods pooled (accuracy)"
_DATASETS = {name: [event] for name, event in EVENTS.items()} | {_POOLED: list(_FLOODS.values())}
_PAPER_RESULTS = dict(zip(_DATASETS, (92.47, 87.69, 89.05, 92.37, 86.88, 86.27), strict=True))
_FOLD_COUNT = 10
_FROM_SCRATCH = TrainingSchedule(epochs=8, batch_size=32, token_dropout=0.1)
_FINE_TUNING = TrainingSchedule(epochs=5, batch_size=64, learning_rate=1e-3, token_dropout=0.25)
type Folds = list[tuple[pd.DataFrame, pd.DataFrame]]  # the training and the test posts of each


def evaluate_informativeness(data_directory: Path, plot_directory: Path) -> pa.Table:
    """Return the mean over folds, in percent, of each event's AUC and of the floods' accuracy."""
    all_posts = crisislex.read_crisislex_posts(data_directory)
    trainer, labeler = crisislex.build_trainer_and_labeler(all_posts)
    is_benchmarked = all_posts["event"].isin(EVENTS.values())
    posts = all_posts[is_benchmarked].dropna(subset="informative")
    pretraining_posts = exclude_test_posts(all_posts[~is_benchmarked], posts)
    folds, grouped_folds = split_folds(posts, False), split_folds(posts, True)
    names = tqdm(_DATASETS, disable=None)
    alone = {name: _evaluate_from_scratch(name, folds, trainer, labeler) for name in names}
    trainer.pretrain_cnn(labeler.soften_labels(pretraining_posts), crisislex.SCHEDULE)
    columns = {"paper": _PAPER_RESULTS, "alone": alone}
    columns["pretrained"] = _evaluate_fine_tuned(folds, trainer)
    columns["copies_together"] = _evaluate_fine_tuned(grouped_folds, trainer)
    results = pd.DataFrame(columns).round(2).reset_index(names="event")
    path = plot_directory / "disasters.png"
    return plot_results(results, list(columns), "AUC or accuracy, %", path)


def split_folds(posts: pd.DataFrame, group_near_duplicates: bool) -> Folds:
    """Return folds over all events of `posts`. No event trains on another's test posts."""
    strata = posts["event"] + posts["informative"].astype(str)
    groups = posts["duplicate_key"] if group_near_duplicates else None
    folds = []
    for test_mask in build_fold_masks(strata, _FOLD_COUNT, groups):
        test, by_event = posts[test_mask], posts[~test_mask].groupby("event")
        train = [exclude_test_posts(rows, test[test["event"] != event]) for event, rows in by_event]
        folds.append((pd.concat(train), test))
    return folds


def _evaluate_from_scratch(
    dataset: str, folds: Folds, trainer: FoldTrainer, labeler: SoftLabeler
) -> float:
    scores = []
    for train, test in folds:
        examples = labeler.soften_labels(train[train["event"].isin(_DATASETS[dataset])])
        logits = predict_head_logits(trainer.train_cnn(examples, _FROM_SCRATCH), test)
        scores.append(_compute_percent_score(dataset, test, logits))
    return sum(scores) / len(scores)


def _evaluate_fine_tuned(folds: Folds, trainer: FoldTrainer) -> pd.Series:
    scores = []
    for train, test in tqdm(folds, "folds", disable=None):
        logits = predict_head_logits(trainer.train_cnn(train, _FINE_TUNING), test)
        scores.append({name: _compute_percent_score(name, test, logits) for name in _DATASETS})
    return pd.DataFrame(scores).mean()


def _compute_percent_score(dataset: str, test: pd.DataFrame, logits: pd.DataFrame) -> float:
    mask = test["event"].isin(_DATASETS[dataset])
    labels, scores = test.loc[mask, "informative"], logits.loc[mask, "informative"]
    if dataset == _POOLED:
        return 100 * float(accuracy_score(labels, scores > 0))
    return 100 * float(roc_auc_score(labels, scores))
