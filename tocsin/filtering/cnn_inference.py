"""CNN inference without matrix products.

A convolution is linear in the embedding, so each token's product with each filter row is
precomputed ("folded") as int16. Scoring a post is then gather, add and max.
"""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numba import njit
from numpy.typing import NDArray
from platformdirs import user_cache_path

from tocsin.columnar.cpu_prefetch import prefetch_row
from tocsin.filtering.cnn_weights import CnnWeights, Floats, read_cnn
from tocsin.filtering.vocabulary import TokenBatch, Vocabulary
from tocsin.storage.array_cache import NamedArrays, load_or_build_arrays

_WORDS_PER_CHUNK = 4096
_PREFETCH_DISTANCE = 8  # In tokens. The table is larger than the CPU caches.
_FORMAT_VERSION = 2
_SMALL_ARRAYS = ("blocks", "steps", "biases", "head", "head_bias")
_FIELDS = ("topics", "table", *_SMALL_ARRAYS)


@dataclass(frozen=True)
class FoldedCnn:
    """A CNN whose convolutions are precomputed.

    A row of `table` has one block per lag: what the token adds to the windows that end at it, one
    token later, and so on. Filters are ordered widest first, so each block is a prefix of them.
    """

    vocabulary: Vocabulary
    topics: tuple[str, ...]
    table: NDArray[np.int16]
    blocks: NDArray[np.int64]  # The column offsets of the blocks.
    steps: Floats  # The quantization step of each filter.
    biases: Floats
    head: Floats  # (output, filter)
    head_bias: Floats

    def compute_logits(self, tokens: TokenBatch) -> Floats:
        """Return the head's outputs for each post in `tokens`."""
        table = np.asarray(self.table).view()
        table.flags.writeable = False  # One array type, mapped or not, so Numba compiles once.
        weights = self.steps, self.biases, self.head, self.head_bias
        return _run_forward_pass(*tokens, table, self.blocks, *weights)


def fold_cnn(cnn: CnnWeights) -> FoldedCnn:
    """Multiply every word vector of `cnn` by every filter row, and quantize the products."""
    lags = [
        np.hstack([kernel[-1 - lag] for kernel in cnn.kernels if lag < len(kernel)])
        for lag in range(len(cnn.kernels[0]))
    ]
    column_filters = np.concatenate([np.arange(lag.shape[1]) for lag in lags])
    vectors = np.hstack(list(cnn.embeddings.values()))
    weights = np.hstack(lags).astype(np.float64)  # In float32, BLAS's thread count would matter.
    starts = range(0, len(vectors), _WORDS_PER_CHUNK)
    chunks = [slice(start, start + _WORDS_PER_CHUNK) for start in starts]
    maxima = np.max([np.abs(vectors[chunk] @ weights).max(axis=0) for chunk in chunks], axis=0)
    # The sum over a window must fit in int16, with a margin for the rounding of each term.
    steps = np.maximum(np.bincount(column_filters, maxima), 1e-9).astype(np.float32)
    steps /= 32700
    weights /= steps[column_filters]
    table = np.empty((len(vectors), len(column_filters)), np.int16)
    for chunk in chunks:
        table[chunk] = np.rint(vectors[chunk] @ weights)
    blocks = np.cumsum([0, *(lag.shape[1] for lag in lags)])
    head = np.ascontiguousarray(cnn.head.T), cnn.head_bias
    return FoldedCnn(cnn.vocabulary, cnn.topics, table, blocks, steps, cnn.biases, *head)


@njit(cache=True, nogil=True, fastmath=True)
def _run_forward_pass(
    ids: NDArray[np.int32],
    offsets: NDArray[np.int64],
    table: NDArray[np.int16],
    blocks: NDArray[np.int64],
    steps: Floats,
    biases: Floats,
    head: Floats,
    head_bias: Floats,
) -> Floats:
    # Unsigned indices avoid Numba's check for negative ones, which would prevent vectorization.
    filter_count, lag_count = np.uint64(len(steps)), len(blocks) - 1
    logits = np.empty((len(offsets) - 1, len(head)), np.float32)
    partial = np.empty((lag_count, len(steps)), np.int16)  # Windows that end 1, 2, ... tokens on.
    pooled = np.empty(len(steps), np.int16)
    features = np.empty(len(steps), np.float32)
    for post in range(len(logits)):
        partial[:] = 0
        pooled[:] = -32768
        for index in range(offsets[post], offsets[post + 1]):
            prefetch_row(table, ids[min(index + _PREFETCH_DISTANCE, len(ids) - 1)])
            token = np.uint64(ids[index])
            for f in range(filter_count):
                pooled[f] = max(pooled[f], np.int16(partial[0, f] + table[token, f]))
            for lag in range(1, lag_count):
                start = np.uint64(blocks[lag])
                for f in range(np.uint64(blocks[lag + 1]) - start):
                    partial[lag - 1, f] = partial[lag, f] + table[token, start + f]
        for f in range(filter_count):
            features[f] = max(np.float32(pooled[f]) * steps[f] + biases[f], np.float32(0))
        for output in range(len(head)):
            total = head_bias[output]
            for f in range(filter_count):
                total += head[output, f] * features[f]
            logits[post, output] = total
    return logits


def load_folded_cnn(path: Path) -> FoldedCnn:
    """Return the CNN at `path`, folding it on a cache miss. Raises TocsinError if it is invalid."""

    def build_arrays() -> NamedArrays:
        cnn = fold_cnn(read_cnn(path))
        words = np.frombuffer(cnn.vocabulary.joined_words.encode(), np.uint8)
        fields = {name: np.asarray(getattr(cnn, name)) for name in _FIELDS}
        return fields | {"words": words, "alphabet": cnn.vocabulary.char_table}

    digest = hashlib.sha256(path.read_bytes()).hexdigest()[:24]
    directory = user_cache_path("tocsin") / f"folded-{_FORMAT_VERSION}" / digest
    arrays = load_or_build_arrays(directory, ("words", "alphabet", *_FIELDS), build_arrays)
    # Copies are writable, like the arrays from `fold_cnn`, so Numba compiles once.
    vocabulary = Vocabulary(arrays["words"].tobytes().decode(), arrays["alphabet"].copy())
    small_arrays = (arrays[name].copy() for name in _SMALL_ARRAYS)
    return FoldedCnn(vocabulary, tuple(arrays["topics"].tolist()), arrays["table"], *small_arrays)
