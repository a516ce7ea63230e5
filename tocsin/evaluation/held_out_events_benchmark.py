"""Evaluates the CNN on crises held out of its training, and each embedding's contribution."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa
from tqdm import tqdm

from tocsin.evaluation import crisislex
from tocsin.evaluation.cross_validation import RANDOM_SEED, exclude_test_posts
from tocsin.evaluation.dot_plot import plot_results
from tocsin.evaluation.fold_trainer import FoldTrainer, predict_head_logits
from tocsin.filtering.training.base_model import TrainingConfig, build_embeddings, build_vocabulary

_FOLD_COUNT = 6
_ABLATION_FOLDS = 2
_CONFIG = TrainingConfig(teacher_word_count=0)
_SCHEDULE = replace(_CONFIG.schedule, epochs=3, batch_size=128)


def evaluate_held_out_events(data_directory: Path, plot_directory: Path) -> pa.Table:
    """Return each event's AUC from a CNN trained on the other folds of events, then the means."""
    posts = crisislex.read_crisislex_posts(data_directory)
    trainer, labeler = crisislex.build_trainer_and_labeler(posts)
    logits = []
    for test in tqdm(crisislex.split_folds_by_event(posts, _FOLD_COUNT), "folds", disable=None):
        train = labeler.soften_labels(exclude_test_posts(posts, test))
        logits.append(predict_head_logits(trainer.train_cnn(train, crisislex.SCHEDULE), test))
    aucs = crisislex.compute_auc_by_event(posts, logits)
    test_aucs = aucs.drop(index=list(crisislex.VALIDATION_EVENTS))
    means = pd.DataFrame({"mean": aucs.mean(), "mean without validation events": test_aucs.mean()})
    results = pd.concat([aucs, means.T]).round(4).reset_index(names="event")
    return plot_results(results, crisislex.LABEL_COLUMNS, "AUC", plot_directory / "unseen.png")


def evaluate_embedding_ablation(data_directory: Path, plot_directory: Path) -> pa.Table:
    """Return the mean AUC without each embedding, and the standard error of its change."""
    posts = crisislex.read_crisislex_posts(data_directory)
    vocabulary = build_vocabulary(posts["text"].tolist(), _CONFIG)
    logits = defaultdict(list)
    for test in crisislex.split_folds_by_event(posts, _ABLATION_FOLDS):
        train = exclude_test_posts(posts, test)
        texts, is_related = train["text"].tolist(), train["related"] == 1
        embeddings = build_embeddings(vocabulary, texts, is_related, _CONFIG, RANDOM_SEED)
        for omitted in tqdm(["nothing", *embeddings, "subwords"], "embeddings", disable=None):
            vectors = {name: rows for name, rows in embeddings.items() if name != omitted}
            subword_size = 0 if omitted == "subwords" else _CONFIG.subwords
            trainer = FoldTrainer(vocabulary, vectors, _CONFIG.cnn_config, subword_size)
            logits[omitted].append(predict_head_logits(trainer.train_cnn(train, _SCHEDULE), test))
    aucs = {name: crisislex.compute_auc_by_event(posts, folds) for name, folds in logits.items()}
    rows = {
        name: pd.concat([auc.mean(), (auc - aucs["nothing"]).sem().add_suffix("_error")])
        for name, auc in aucs.items()
    }
    results = pd.DataFrame(rows).T.round(4).reset_index(names="without")
    path = plot_directory / "ablation.png"
    return plot_results(results, crisislex.LABEL_COLUMNS, "mean AUC without the embedding", path)
