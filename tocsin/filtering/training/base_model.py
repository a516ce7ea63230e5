"""Trains the base CNN, which covers BASE_TOPICS in every language of the corpus."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike

from tocsin.filtering.cnn_weights import HEADS, CnnWeights, Floats
from tocsin.filtering.training import training_loop, vocabulary_builder, word_embeddings
from tocsin.filtering.training.discriminative_embeddings import train_discriminative_embeddings
from tocsin.filtering.training.keras_cnn import (
    CnnConfig,
    SubwordEmbedding,
    build_network,
    network_to_weights,
)
from tocsin.filtering.training.labeled_examples import BASE_TOPICS
from tocsin.filtering.training.synthetic_corpus import generate_negative_examples
from tocsin.filtering.training.teacher_encoder import TeacherEncoder
from tocsin.filtering.training.training_loop import TrainingSchedule, examples_to_targets
from tocsin.filtering.vocabulary import SPECIAL_TOKENS, Vocabulary
from tocsin.runtime.tensorflow_loader import keras
from tocsin.text.character_classes import build_char_table

log = logging.getLogger(__name__)

_DISCRIMINATIVE_STRIDE = 8  # Trained on every post, they would leak the labels to the CNN.


@dataclass(frozen=True)
class TrainingConfig:
    """The dimensions of each embedding, where 0 disables it, and the network's hyperparameters."""

    teacher: int = 128
    word2vec: int = 32
    discriminative: int = 16
    subwords: int = 48
    embedding_paths: Sequence[Path] = ()
    teacher_word_count: int = 50_000
    cnn_config: CnnConfig = CnnConfig(embedding_dropout=0.15)  # noqa: RUF009
    schedule: TrainingSchedule = TrainingSchedule(epochs=2, token_dropout=0.1)  # noqa: RUF009


def train_base_cnn(examples: pd.DataFrame, config: TrainingConfig, seed: int) -> CnnWeights:
    """Train a CNN for BASE_TOPICS on `examples`. The same `config` and `seed` give the same CNN."""
    vocabulary = build_vocabulary(examples["text"].tolist(), config)
    log.info("%d examples, %d words", len(examples), len(vocabulary))
    # Embeddings trained on the synthetic posts would leak their labels to the CNN.
    real = examples[examples["origin"] != "written"]
    vectors = build_embeddings(vocabulary, list(real["text"]), real["related"] == 1, config, seed)
    examples = pd.concat([examples, generate_negative_examples(examples, vocabulary, seed)])
    keras.utils.set_random_seed(seed)
    subwords = SubwordEmbedding(vocabulary.words, config.subwords) if config.subwords else None
    network = build_network(vectors, len(HEADS) + len(BASE_TOPICS), config.cnn_config, subwords)
    tokens = vocabulary.tokenize(pa.array(examples["text"]))
    targets = examples_to_targets(examples, BASE_TOPICS)
    training_loop.train_network(network, tokens, targets, config.schedule, seed)
    return network_to_weights(network, vocabulary, BASE_TOPICS)


def build_vocabulary(texts: list[str], config: TrainingConfig, min_count: int = 3) -> Vocabulary:
    """Return the words in at least `min_count` of `texts`, and the teacher's if `config` has it."""
    teacher = TeacherEncoder() if config.teacher else None
    words = vocabulary_builder.list_frequent_words(texts, min_count, teacher)
    if teacher:
        words += vocabulary_builder.list_teacher_words(teacher, config.teacher_word_count)
    table = build_char_table()
    return Vocabulary.from_spellings(vocabulary_builder.map_words_to_spellings(words, table), table)


def build_embeddings(
    vocabulary: Vocabulary, texts: list[str], labels: ArrayLike, config: TrainingConfig, seed: int
) -> dict[str, Floats]:
    """Return each embedding in `config` for `vocabulary`, trained on `texts` and their `labels`."""
    vectors = {
        f"file{index}": word_embeddings.load_file_embeddings(path, vocabulary, seed)
        for index, path in enumerate(config.embedding_paths)
    }
    if config.teacher:
        teacher_vectors = TeacherEncoder().embed_texts(vocabulary.spellings[len(SPECIAL_TOKENS) :])
        vectors["teacher"] = word_embeddings.reduce_dimensions(teacher_vectors, config.teacher)
    if size := config.word2vec:
        log.info("training word2vec")
        vectors["word2vec"] = word_embeddings.train_word2vec(texts, vocabulary, size, seed)
    if config.discriminative:
        log.info("training the discriminative embeddings")
        tokens = vocabulary.tokenize(pa.array(texts[::_DISCRIMINATIVE_STRIDE]))
        sampled_labels = np.asarray(labels)[::_DISCRIMINATIVE_STRIDE]
        vectors["discriminative"] = train_discriminative_embeddings(
            tokens, sampled_labels, len(vocabulary), config.discriminative, seed
        )
    return vectors
