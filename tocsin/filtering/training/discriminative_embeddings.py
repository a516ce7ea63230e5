"""Discriminative word embeddings (Attardi et al.).

A small network gives a window of words two scores. The first must rank the window above a copy
with a random middle word; the second must predict its post's label. So words that share contexts
but not labels move apart.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tocsin.filtering.cnn_weights import Floats
from tocsin.filtering.training.word_embeddings import rescale_embeddings
from tocsin.filtering.vocabulary import PAD_ID, TokenBatch
from tocsin.runtime.tensorflow_loader import keras, layers, ops

_WINDOW_SIZE, _HIDDEN_UNITS, _RANKING_LOSS_WEIGHT = 5, 32, 0.5
_BATCH_SIZE, _MAX_STEPS = 2048, 400


def train_discriminative_embeddings(
    tokens: TokenBatch, labels: NDArray[np.bool_], word_count: int, dimensions: int, seed: int
) -> Floats:
    """Train `word_count` vectors on `tokens` and the posts' `labels`. Unseen words get zeros."""
    keras.utils.set_random_seed(seed)
    random = np.random.default_rng(seed)
    post_ids = np.repeat(np.arange(len(labels)), np.diff(tokens.offsets))
    windows = sliding_window_view(np.pad(tokens.ids, _WINDOW_SIZE // 2), _WINDOW_SIZE)
    window_post_ids = sliding_window_view(np.pad(post_ids, _WINDOW_SIZE // 2), _WINDOW_SIZE)
    sample = random.integers(len(post_ids), size=min(_BATCH_SIZE * _MAX_STEPS, 10 * len(post_ids)))
    real = np.where(window_post_ids[sample] == post_ids[sample, None], windows[sample], PAD_ID)
    corrupted = real.copy()
    corrupted[:, _WINDOW_SIZE // 2] = random.choice(tokens.ids, len(real))

    embedding = layers.Embedding(word_count, dimensions)
    inputs = keras.Input((2, _WINDOW_SIZE), dtype="int32")
    flatten = layers.Reshape((2, _WINDOW_SIZE * dimensions))
    hidden = layers.Dense(_HIDDEN_UNITS, "hard_tanh")
    scorer = keras.Sequential([inputs, embedding, flatten, hidden, layers.Dense(2)])
    scorer.compile(keras.optimizers.Adam(5e-3), _compute_hinge_loss, jit_compile=False)
    signs = np.where(labels[post_ids[sample]], 1, -1).astype(np.float32)
    scorer.fit(np.stack([real, corrupted], 1), signs, _BATCH_SIZE, shuffle=False, verbose=0)
    is_seen = np.bincount(real.ravel(), minlength=word_count) > 0
    return rescale_embeddings(embedding.get_weights()[0] * is_seen[:, None])


def _compute_hinge_loss(signs: keras.KerasTensor, scores: keras.KerasTensor) -> keras.KerasTensor:
    ranking_loss = ops.relu(1 - scores[:, 0, 0] + scores[:, 1, 0])
    label_loss = ops.relu(1 - ops.reshape(signs, (-1,)) * scores[:, 0, 1])
    return _RANKING_LOSS_WEIGHT * ranking_loss + (1 - _RANKING_LOSS_WEIGHT) * label_loss
