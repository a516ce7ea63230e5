"""Fine-tunes a CNN on new labels, while distilling its previous outputs.

This is Li and Hoiem's learning without forgetting, which needs none of the original training data.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from tocsin.filtering.cnn_weights import HEADS, CnnWeights
from tocsin.filtering.training import keras_cnn, training_loop
from tocsin.filtering.vocabulary import PAD_ID, TokenBatch
from tocsin.runtime.tensorflow_loader import keras, ops

_SCHEDULE = training_loop.TrainingSchedule(epochs=2, batch_size=128, learning_rate=5e-4)
_OVERSAMPLED_ROWS, _MAX_REPEATS = 2000, 8
_CORPUS_WEIGHT, _FEED_WEIGHT = 10, 0.1


def fine_tune_cnn(
    cnn: CnnWeights, labeled: pd.DataFrame, corpus: Sequence[str], feed: Sequence[str], seed: int
) -> CnnWeights:
    """Return `cnn` fine-tuned on `labeled`, which has `text`, `topic` and HEADS.

    Its outputs are distilled on `corpus`, and weakly on `feed`, whose errors the labels correct.
    """
    repeats = int(np.clip(_OVERSAMPLED_ROWS // len(labeled), 1, _MAX_REPEATS))
    examples = pd.concat([labeled.assign(weight=1)] * repeats)
    tokens = cnn.vocabulary.tokenize(pa.array([*examples["text"], *corpus, *feed]))
    # The optimizer updates every row of an embedding, so the unused rows are removed.
    used_ids, ids = np.unique(np.append(PAD_ID, tokens.ids), return_inverse=True)
    tokens = TokenBatch(ids[1:].astype(tokens.ids.dtype), tokens.offsets)
    keras.utils.set_random_seed(seed)
    used_vectors = {name: vectors[used_ids] for name, vectors in cnn.embeddings.items()}
    network = keras_cnn.weights_to_network(replace(cnn, embeddings=used_vectors))
    # With dropout the network would not reproduce its previous outputs, and would drift from them.
    for layer in network.layers:
        if isinstance(layer, keras.layers.Dropout):
            layer.rate = 0

    labels = training_loop.examples_to_targets(examples, cnn.topics)
    labels = np.pad(labels, [(0, len(corpus) + len(feed)), (0, 0)])
    weights = np.repeat([0, _CORPUS_WEIGHT, _FEED_WEIGHT], [len(examples), len(corpus), len(feed)])
    targets = np.column_stack([labels, weights, keras_cnn.predict_logits(network, tokens)])
    network.compile(_SCHEDULE.optimizer, _compute_loss, jit_compile=False)
    training_loop.train_network(network, tokens, targets.astype(np.float32), _SCHEDULE, seed)

    tuned = keras_cnn.network_to_weights(network, cnn.vocabulary, cnn.topics)
    embeddings = {name: cnn.embeddings[name].copy() for name in tuned.embeddings}
    for name, vectors in embeddings.items():
        vectors[used_ids] = tuned.embeddings[name]
    return replace(tuned, embeddings=embeddings)


def _compute_loss(targets: keras.KerasTensor, logits: keras.KerasTensor) -> keras.KerasTensor:
    """`targets` holds the labels, the weight of the distillation loss, and the previous logits."""
    labels, weight, old_logits = ops.split(targets, [len(HEADS) + 2, len(HEADS) + 3], axis=1)
    heads, topics = ops.split(logits, [len(HEADS)], axis=1)
    old_heads, old_topics = ops.split(old_logits, [len(HEADS)], axis=1)
    distillation = ops.sum(ops.binary_crossentropy(ops.sigmoid(old_heads), heads, True), axis=1)
    distillation += ops.categorical_crossentropy(ops.softmax(old_topics), topics, True)
    return training_loop.compute_label_loss(labels, logits) + weight[:, 0] * distillation
