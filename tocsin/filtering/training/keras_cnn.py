"""The multi-embedding CNN in Keras, and its conversion to and from CnnWeights."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tocsin.filtering.cnn_weights import HEADS, CnnWeights, Floats
from tocsin.filtering.vocabulary import PAD_ID, TokenBatch, TokenIds, Vocabulary
from tocsin.runtime.tensorflow_loader import keras, layers, ops, tf

_MAX_NGRAMS, _BUCKET_COUNT = 16, 1 << 16
_FIRST_UNSPACED_CHAR = "\u3000"


class SubwordEmbedding(layers.Layer):  # type: ignore[misc]
    """Maps the ids of `words` to the sum of their hashed n-grams' vectors, of `dimensions` each.

    As in fastText, inflections share parameters. It is exported as one vector per word.
    """

    def __init__(self, words: Sequence[str], dimensions: int) -> None:
        super().__init__(name="subwords")
        self.ngram_buckets = ops.convert_to_tensor(np.array([*map(_hash_ngrams, words)], np.int32))
        initializer = keras.initializers.RandomNormal(0, 0.03)
        self.bucket_vectors = self.add_weight((_BUCKET_COUNT, dimensions), initializer)

    def call(self, ids: keras.KerasTensor) -> keras.KerasTensor:
        unique_ids, inverse = tf.unique(ops.reshape(ids, (-1,)))
        buckets = tf.gather(self.ngram_buckets, unique_ids)
        mask = ops.expand_dims(ops.cast(buckets > 0, "float32"), -1)
        total = ops.sum(tf.gather(self.bucket_vectors, buckets) * mask, axis=-2)
        vectors = total / ops.sqrt(ops.sum(mask, axis=-2))
        return tf.gather(vectors, tf.reshape(inverse, tf.shape(ids)))

    def compute_word_vectors(self) -> Floats:
        """Return the vector of every word."""
        return np.asarray(self(np.arange(len(self.ngram_buckets))))


def _hash_ngrams(word: str) -> list[int]:
    lengths = (1, 2) if word[0] >= _FIRST_UNSPACED_CHAR else (4, 3)
    word = f"<{word}>"
    ngrams = [word[start : start + n] for n in lengths for start in range(len(word) - n + 1)]
    buckets = [1 + zlib.crc32(gram.encode()) % (_BUCKET_COUNT - 1) for gram in ngrams[:_MAX_NGRAMS]]
    return buckets + [0] * (_MAX_NGRAMS - len(buckets))


@dataclass(frozen=True)
class CnnConfig:
    """The network's size and regularization."""

    kernel_widths: tuple[int, ...] = (3, 2, 1)  # Widest first.
    filter_count: int = 128
    dropout: float = 0.5
    word_dropout: float = 0.3  # Per trainable embedding, so that none is indispensable.
    embedding_dropout: float = 0  # Of single values of the word vectors.
    frozen_embeddings: tuple[str, ...] = ("teacher",)  # Training would misalign its languages.


PAPER_CNN_CONFIG = CnnConfig((5, 4, 3), filter_count=100, word_dropout=0, frozen_embeddings=())


def build_network(
    embeddings: Mapping[str, Floats],
    output_count: int,
    config: CnnConfig,
    subwords: SubwordEmbedding | None = None,
) -> keras.Model:
    """Return a network from padded token ids, through `embeddings` and `subwords`, to logits."""
    ids = keras.Input((None,), dtype="int32")
    frozen = config.frozen_embeddings
    embedding_layers = [
        layers.Embedding(*vectors.shape, weights=[vectors], trainable=name not in frozen, name=name)
        for name, vectors in embeddings.items()
    ]
    channels = [
        layers.Dropout(config.word_dropout * layer.trainable, (None, None, 1))(layer(ids))
        for layer in [*embedding_layers, *filter(None, [subwords])]
    ]
    words = layers.Dropout(config.embedding_dropout)(ops.concatenate(channels, axis=-1))
    padding_penalty = ops.expand_dims(ops.cast(ops.equal(ids, PAD_ID), "float32"), -1) * 1e4
    pooled = []
    for width in config.kernel_widths:
        conv = layers.Conv1D(config.filter_count, width, padding="causal", name=f"width{width}")
        pooled.append(ops.max(conv(words) - padding_penalty, axis=1))
    features = layers.Dropout(config.dropout)(ops.relu(ops.concatenate(pooled, axis=-1)))
    return keras.Model(ids, layers.Dense(output_count, name="head")(features))


def build_paper_network(word_count: int, topic_count: int = 6) -> keras.Model:
    """Return the paper's network for `word_count` words, untrained, for use in benchmarks."""
    random = np.random.default_rng(0)
    shapes = {"glove": (word_count, 200), "word2vec": (word_count, 300)}
    vectors = {name: random.random(shape, np.float32) - 0.5 for name, shape in shapes.items()}
    return build_network(vectors, len(HEADS) + topic_count, PAPER_CNN_CONFIG)


def network_to_weights(
    network: keras.Model, vocabulary: Vocabulary, topics: Sequence[str]
) -> CnnWeights:
    """Return a copy of the weights of `network`, with its `vocabulary` and `topics`."""
    kernels, biases = zip(*(conv.get_weights() for conv in _get_conv_layers(network)), strict=True)
    embeddings = {}
    for layer in network.layers:
        if isinstance(layer, SubwordEmbedding):
            embeddings[layer.name] = layer.compute_word_vectors()
        elif isinstance(layer, layers.Embedding):
            embeddings[layer.name] = layer.get_weights()[0]
    head = network.get_layer("head").get_weights()
    return CnnWeights(vocabulary, (*topics,), embeddings, [*kernels], np.concatenate(biases), *head)


def weights_to_network(cnn: CnnWeights) -> keras.Model:
    """Return a Keras network with the weights of `cnn`."""
    config = CnnConfig(tuple(map(len, cnn.kernels)), cnn.kernels[0].shape[2])
    network = build_network(cnn.embeddings, len(cnn.head_bias), config)
    biases = np.split(cnn.biases, len(cnn.kernels))
    for layer, *weights in zip(_get_conv_layers(network), cnn.kernels, biases, strict=True):
        layer.set_weights(weights)
    network.get_layer("head").set_weights([cnn.head, cnn.head_bias])
    return network


def predict_logits(network: keras.Model, tokens: TokenBatch, batch_size: int = 256) -> Floats:
    """Return the logits of `network` for each post in `tokens`, `batch_size` posts at a time."""
    rows = tokens.split_by_post()
    logits = np.empty((len(rows), network.output_shape[-1]), np.float32)
    for indices, ids in iter_padded_batches(rows, np.arange(len(rows)), batch_size):
        logits[indices] = network.predict_on_batch(ids)
    return logits


def iter_padded_batches(
    rows: Sequence[TokenIds], order: NDArray[np.int64], batch_size: int
) -> Iterator[tuple[NDArray[np.int64], TokenIds]]:
    """Yield the indices and padded ids of batches of `rows`, sorted by length, then by `order`."""
    order = order[np.argsort([len(rows[index]) for index in order], kind="stable")]
    for start in range(0, len(order), batch_size):
        indices = order[start : start + batch_size]
        ids = np.full((len(indices), len(rows[indices[-1]])), PAD_ID, np.int32)
        for padded_row, index in zip(ids, indices, strict=True):
            padded_row[: len(rows[index])] = rows[index]
        yield indices, ids


def _get_conv_layers(network: keras.Model) -> list[Any]:
    convolutions = [layer for layer in network.layers if isinstance(layer, layers.Conv1D)]
    return sorted(convolutions, key=lambda layer: -layer.kernel_size[0])
