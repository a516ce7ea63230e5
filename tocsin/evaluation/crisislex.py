"""Loads and splits CrisisLex T26 for the evaluations, and builds the CNN that trains on it."""

from pathlib import Path

import pandas as pd
from sklearn.metrics import roc_auc_score

from tocsin.evaluation.cross_validation import add_duplicate_keys
from tocsin.evaluation.fold_trainer import FoldTrainer, add_trainable_embedding
from tocsin.evaluation.label_distillation import SoftLabeler, build_soft_labeler
from tocsin.filtering.training import language_model_embeddings as models
from tocsin.filtering.training.base_model import TrainingConfig, build_vocabulary
from tocsin.filtering.training.keras_cnn import CnnConfig
from tocsin.filtering.training.labeled_examples import load_t26_examples
from tocsin.filtering.training.training_loop import TrainingSchedule

LABEL_COLUMNS = ["informative", "related"]
_CNN_CONFIG = CnnConfig(kernel_widths=(2, 1), filter_count=256, dropout=0.3)
SCHEDULE = TrainingSchedule(epochs=4, batch_size=128, token_dropout=0.1)  # for many events at once
# The hyperparameters were tuned on these events, so their results are not independent.
VALIDATION_EVENTS = (
    "2012_Colorado_wildfires",
    "2012_Guatemala_earthquake",
    "2012_Typhoon_Pablo",
    "2013_Alberta_floods",
    "2013_LA_airport_shootings",
    "2013_Russia_meteor",
)


def read_crisislex_posts(data_directory: Path) -> pd.DataFrame:
    """Return each post's text, event and labels. Only related posts have `informative`."""
    posts = load_t26_examples(data_directory).reset_index(drop=True)
    return add_duplicate_keys(posts[["text", "event", *LABEL_COLUMNS]])


def build_trainer_and_labeler(posts: pd.DataFrame) -> tuple[FoldTrainer, SoftLabeler]:
    """Return a trainer of an untrained CNN, and a soft labeler, for the texts of `posts`."""
    texts = posts["text"].tolist()
    vocabulary = build_vocabulary(texts, TrainingConfig(teacher_word_count=0), min_count=2)
    vectors = models.build_blended_embeddings(vocabulary, (models.ROBERTA, models.XLM_R), 256)
    trainer = FoldTrainer(vocabulary, add_trainable_embedding(vectors), _CNN_CONFIG)
    return trainer, build_soft_labeler(texts, vocabulary, vectors)


def compute_auc_by_event(posts: pd.DataFrame, fold_logits: list[pd.DataFrame]) -> pd.DataFrame:
    """Return the AUC of `fold_logits` for each label and each event that has both classes."""
    logits = pd.concat(fold_logits)
    aucs = {
        label: {
            event: roc_auc_score(labeled[label], logits.loc[labeled.index, label])
            for event, labeled in posts.dropna(subset=label).groupby("event")
            if labeled[label].nunique() == 2
        }
        for label in LABEL_COLUMNS
    }
    return pd.DataFrame(aucs)


def split_folds_by_event(posts: pd.DataFrame, fold_count: int) -> list[pd.DataFrame]:
    """Assign the events of `posts` to `fold_count` folds, round-robin in the order of names."""
    event_indices, _ = pd.factorize(posts["event"], sort=True)
    return [test for _, test in posts.groupby(event_indices % fold_count)]
