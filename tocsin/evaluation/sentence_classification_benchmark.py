"""Table 4 of Nguyen et al.: accuracy on three English sentence data sets, 10-fold."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
from tqdm import tqdm

from tocsin.datasets.local_files import find_dataset_files, read_dataset_file
from tocsin.evaluation.cross_validation import add_duplicate_keys, build_fold_masks
from tocsin.evaluation.dot_plot import plot_results
from tocsin.evaluation.fold_trainer import FoldTrainer, add_trainable_embedding, predict_head_logits
from tocsin.filtering.training import language_model_embeddings as models
from tocsin.filtering.training.base_model import TrainingConfig, build_vocabulary
from tocsin.filtering.training.keras_cnn import CnnConfig
from tocsin.filtering.training.training_loop import TrainingSchedule
from tocsin.text.near_duplicates import compute_held_out_mask

_CR_CONFIG = CnnConfig(kernel_widths=(5, 3, 1), filter_count=100, embedding_dropout=0.2)
# File name, the paper's accuracy, network and epochs. CR is a third the size, so it gets more.
_DATASETS = {
    "CR": ("custrev", 84.08, _CR_CONFIG, 8),
    "Subj": ("subj", 92.96, CnnConfig(filter_count=100), 4),
    "MPQA": ("mpqa", 89.6, CnnConfig(filter_count=100), 4),
}
_FOLD_COUNT = 10
_VALIDATION_FRACTION = 0.2  # The hyperparameters were tuned on this part of each data set.


def evaluate_sentence_classification(
    data_directory: Path, plot_directory: Path, vector_paths: Sequence[Path] = ()
) -> pa.Table:
    """Return each data set's accuracy in percent: on all its rows, and on two stricter subsets."""
    parts = [read_sentences(data_directory, v[0]).assign(set=k) for k, v in _DATASETS.items()]
    all_sentences = pd.concat(parts, ignore_index=True)
    texts, sources = all_sentences["text"].tolist(), (models.ROBERTA, models.FLAN_T5)
    vocabulary = build_vocabulary(texts, TrainingConfig(teacher_word_count=0), min_count=1)
    vectors = models.build_blended_embeddings(vocabulary, sources, 384, vector_paths)
    rows = []
    for name, sentences in all_sentences.groupby("set", sort=False):
        _, paper_accuracy, cnn_config, epochs = _DATASETS[name]
        trainer = FoldTrainer(vocabulary, add_trainable_embedding(vectors), cnn_config)
        schedule = TrainingSchedule(epochs, batch_size=64, token_dropout=0.15)
        labels, logits = sentences["related"], []
        for is_test in tqdm(build_fold_masks(labels, _FOLD_COUNT, None), name, disable=None):
            cnn = trainer.train_cnn(sentences[~is_test], schedule)
            logits.append(predict_head_logits(cnn, sentences[is_test]))
        correct = 100 * (pd.concat(logits)["related"].sort_index().gt(0) == labels)
        is_validation = compute_held_out_mask(sentences["text"], _VALIDATION_FRACTION)
        is_duplicate = sentences["duplicate_key"].duplicated(keep=False)
        subsets = correct, correct[~is_validation], correct[~is_duplicate]
        rows.append((name, paper_accuracy, *(subset.mean() for subset in subsets)))
    columns = ["paper", "accuracy", "without_validation", "without_copies"]
    results = pd.DataFrame(rows, columns=["set", *columns]).round(2)
    return plot_results(results, columns, "accuracy, %", plot_directory / "sentences.png")


def read_sentences(data_directory: Path, name: str) -> pd.DataFrame:
    """Return the sentences of the data set `name`. The class is in `related`, the first head."""
    content = read_dataset_file(find_dataset_files(data_directory, f"sentences/{name}.all*")[0])
    lines = [line.decode("latin-1").strip() for line in content.removesuffix(b"\n").split(b"\n")]
    texts, classes = [line[2:] for line in lines], [int(line[0]) for line in lines]
    return add_duplicate_keys(pd.DataFrame({"text": texts, "related": classes}))
