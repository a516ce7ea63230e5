"""Trains the filter's CNN from scratch for each fold, and scores with the serving kernel."""

import numpy as np
import pandas as pd
import pyarrow as pa

from tocsin.evaluation.cross_validation import RANDOM_SEED
from tocsin.filtering.cnn_inference import fold_cnn
from tocsin.filtering.cnn_weights import HEADS, CnnWeights, Floats
from tocsin.filtering.training import training_loop
from tocsin.filtering.training.keras_cnn import (
    CnnConfig,
    SubwordEmbedding,
    build_network,
    network_to_weights,
)
from tocsin.filtering.training.training_loop import TrainingSchedule
from tocsin.filtering.vocabulary import Vocabulary
from tocsin.runtime.tensorflow_loader import keras

_TOPICS = ("any",)
_TRAINABLE_SIZE = 16


class FoldTrainer:
    """One network over `vectors`, reset before each fold so that TensorFlow traces it once."""

    def __init__(
        self, vocabulary: Vocabulary, vectors: dict[str, Floats], cnn: CnnConfig, subwords: int = 0
    ) -> None:
        keras.utils.set_random_seed(RANDOM_SEED)
        subword_embedding = SubwordEmbedding(vocabulary.words, subwords) if subwords else None
        self.vocabulary = vocabulary
        self.network = build_network(vectors, len(HEADS) + len(_TOPICS), cnn, subword_embedding)
        self.initial_weights = self.network.get_weights()

    def train_cnn(self, posts: pd.DataFrame, schedule: TrainingSchedule) -> CnnWeights:
        """Train from the initial weights on `posts`, which have `text` and some of HEADS."""
        self.network.set_weights(self.initial_weights)
        labels = posts.reindex(columns=[*HEADS, "topic"]).assign(weight=1)
        targets = training_loop.examples_to_targets(labels, _TOPICS)
        tokens = self.vocabulary.tokenize(pa.array(posts["text"]))
        training_loop.train_network(self.network, tokens, targets, schedule, RANDOM_SEED)
        return network_to_weights(self.network, self.vocabulary, _TOPICS)

    def pretrain_cnn(self, posts: pd.DataFrame, schedule: TrainingSchedule) -> None:
        """Train on `posts` by `schedule`, and make the result the initial weights."""
        self.train_cnn(posts, schedule)
        self.initial_weights = self.network.get_weights()


def add_trainable_embedding(frozen: Floats) -> dict[str, Floats]:
    """Return two embeddings: `frozen`, in the teacher's slot, and a small trainable one."""
    trainable = np.random.default_rng(RANDOM_SEED).normal(0, 0.03, (len(frozen), _TRAINABLE_SIZE))
    return {"teacher": frozen, "own": trainable.astype(np.float32)}


def predict_head_logits(cnn: CnnWeights, posts: pd.DataFrame) -> pd.DataFrame:
    """Return the logit of each of HEADS that `cnn` gives to `posts`."""
    logits = fold_cnn(cnn).compute_logits(cnn.vocabulary.tokenize(pa.array(posts["text"])))
    return pd.DataFrame(logits[:, : len(HEADS)], posts.index, HEADS)
