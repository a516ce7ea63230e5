"""Trains the network's heads on examples, each of which may lack some labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np
import pandas as pd
from tqdm import tqdm

from tocsin.filtering.cnn_weights import HEADS, Floats
from tocsin.filtering.training.keras_cnn import iter_padded_batches
from tocsin.filtering.vocabulary import SPECIAL_TOKENS, TokenBatch, TokenIds
from tocsin.runtime.tensorflow_loader import keras, ops

MISSING_LABEL = -1
_MIN_DROPOUT_TOKENS = 8  # The label of a shorter post may depend on any one word.


@dataclass(frozen=True)
class TrainingSchedule:
    """The hyperparameters of the optimization."""

    epochs: int = 3
    batch_size: int = 256
    learning_rate: float = 2e-3
    optimizer: str = "adam"
    token_dropout: float = 0  # The share of a long post's tokens that each epoch drops.


PAPER_SCHEDULE = TrainingSchedule(epochs=10, batch_size=50, learning_rate=1.0, optimizer="adadelta")


def examples_to_targets(examples: pd.DataFrame, topics: Sequence[str]) -> Floats:
    """Return a row for each of `examples`: its HEADS, its index in `topics`, and its weight."""
    topic_ids = examples["topic"].map({name: index for index, name in enumerate(topics)})
    columns = examples[list(HEADS)].assign(topic=topic_ids, weight=examples["weight"])
    return np.asarray(columns.astype(np.float32).fillna(MISSING_LABEL))


def train_network(
    network: keras.Model, tokens: TokenBatch, targets: Floats, schedule: TrainingSchedule, seed: int
) -> None:
    """Train `network` in place on `tokens` and `targets`, in batches of posts of similar length.

    Tracing takes longer than a small fit, so a network keeps its first optimizer, reset to zero.
    """
    random = np.random.default_rng(seed)
    rows = tokens.split_by_post()
    steps = schedule.epochs * ceil(len(rows) / schedule.batch_size)
    initial_rate = schedule.learning_rate
    rates = iter(np.linspace(initial_rate, initial_rate / 50, steps, endpoint=False))
    if not network.compiled:
        network.compile(schedule.optimizer, compute_label_loss, jit_compile=False)
    for variable in network.optimizer.variables:
        variable.assign(ops.zeros_like(variable))
    with tqdm(total=steps, desc="training", disable=None, leave=False) as progress:
        for _ in range(schedule.epochs):
            if schedule.token_dropout:
                rows = _drop_tokens(tokens, schedule.token_dropout, random)
            order = random.permutation(len(rows))
            batches = list(iter_padded_batches(rows, order, schedule.batch_size))
            for batch_index in random.permutation(len(batches)):
                indices, ids = batches[batch_index]
                network.optimizer.learning_rate = np.float32(next(rates))
                network.train_on_batch(ids, targets[indices])
                progress.update()


def _drop_tokens(tokens: TokenBatch, rate: float, random: np.random.Generator) -> list[TokenIds]:
    lengths = np.diff(tokens.offsets)
    mask = random.random(len(tokens.ids)) >= rate
    mask |= (tokens.ids < len(SPECIAL_TOKENS)) | np.repeat(lengths < _MIN_DROPOUT_TOKENS, lengths)
    offsets = np.append(0, np.cumsum(mask))[tokens.offsets]
    return TokenBatch(tokens.ids[mask], offsets).split_by_post()


def compute_label_loss(targets: keras.KerasTensor, logits: keras.KerasTensor) -> keras.KerasTensor:
    """Return the loss of each row of `logits` against `targets`, from `examples_to_targets`."""
    *labels, topic, weight = ops.unstack(targets, len(HEADS) + 2, axis=1)
    losses = [
        ops.binary_crossentropy(label, logits[:, head], from_logits=True) * _is_labeled(label)
        for head, label in enumerate(labels)
    ]
    topic_loss = ops.sparse_categorical_crossentropy(ops.relu(topic), logits[:, len(HEADS) :], True)
    # The other heads are conditional on `related`. Alerts depend most on `firsthand`.
    related = ops.abs(labels[0])
    conditional = losses[1] + 2 * losses[2] + 0.5 * topic_loss * _is_labeled(topic)
    # `firsthand` is also trained on unrelated posts, so that it rejects what `related` misses.
    return weight * (losses[0] + related * conditional + (1 - related) * 0.5 * losses[2])


def _is_labeled(label: keras.KerasTensor) -> keras.KerasTensor:
    return ops.cast(label > MISSING_LABEL, "float32")
