"""The weights of a trained multi-embedding CNN (Nguyen et al.), and their npz file format."""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tocsin.filtering.vocabulary import MAX_VOCABULARY_SIZE, SPECIAL_TOKENS, Vocabulary
from tocsin.model_bundle import open_model_arrays
from tocsin.text.character_classes import is_valid_char_table

Floats = NDArray[np.float32]

# The head's first outputs; one per topic follows. The last two are conditional on `related`.
HEADS = ("related", "informative", "firsthand")


@dataclass(frozen=True)
class CnnWeights:
    """Concatenated embeddings, convolutions of several widths, max-pooling and a linear head."""

    vocabulary: Vocabulary
    topics: tuple[str, ...]
    embeddings: dict[str, Floats]  # Each (word, dimension).
    kernels: list[Floats]  # Each (width, dimension, filter), widest first.
    biases: Floats  # (filter,) over all widths.
    head: Floats  # (filter, output)
    head_bias: Floats

    def to_bytes(self) -> bytes:
        """Return the npz file's content. Embeddings are quantized to int8, to keep it small."""
        arrays: dict[str, NDArray[np.generic]] = {
            "words": np.frombuffer(self.vocabulary.joined_words.encode(), np.uint8),
            "spelt": np.frombuffer(self.vocabulary.joined_spellings.encode(), np.uint8),
            "alphabet": self.vocabulary.char_table,
            "topics": np.array(self.topics),
            **{name: getattr(self, name) for name in ("biases", "head", "head_bias")},
            **{f"kernel/{index}": kernel for index, kernel in enumerate(self.kernels)},
        }
        for name, vectors in self.embeddings.items():
            step = np.abs(vectors).max(axis=1, keepdims=True) / 127
            arrays[f"embedding/{name}"] = np.rint(vectors / np.where(step, step, 1)).astype(np.int8)
            arrays[f"step/{name}"] = step
        np.savez_compressed(content := io.BytesIO(), allow_pickle=False, **arrays)
        return content.getvalue()


def read_cnn(path: Path) -> CnnWeights:
    """Read the CNN at `path`, without unpickling. Raises TocsinError if the file is invalid."""
    with open_model_arrays(path, "filter") as arrays:
        words, spellings = (arrays[name].tobytes().decode() for name in ("words", "spelt"))
        names = [key.removeprefix("embedding/") for key in arrays if key.startswith("embedding/")]
        cnn = CnnWeights(
            Vocabulary(words, arrays["alphabet"], spellings),
            tuple(arrays["topics"].tolist()),
            {name: arrays[f"embedding/{name}"] * arrays[f"step/{name}"] for name in names},
            [arrays[key] for key in arrays if key.startswith("kernel/")],
            *(arrays[name] for name in ("biases", "head", "head_bias")),
        )
        _validate_weights(cnn)
    return cnn


def _validate_weights(cnn: CnnWeights) -> None:
    """Raise ValueError if the arrays of `cnn` are inconsistent. Numba does not check bounds."""
    words, kernels, vectors = cnn.vocabulary.words, cnn.kernels, list(cnn.embeddings.values())
    outputs = len(HEADS) + len(cnn.topics)
    filters, size = sum(k.shape[-1] for k in kernels), sum(v.shape[-1] for v in vectors)
    widths = [len(kernel) for kernel in kernels]
    weights = [*vectors, *kernels, cnn.biases, cnn.head, cnn.head_bias]
    checks = {
        "vocabulary": len(SPECIAL_TOKENS) <= len(words) < MAX_VOCABULARY_SIZE and all(words),
        "alphabet": is_valid_char_table(cnn.vocabulary.char_table),
        "embeddings": vectors and all(v.shape[:-1] == (len(words),) for v in vectors),
        "kernels": kernels and all(k.ndim == 3 and k.size and k.shape[1] == size for k in kernels),
        "widths": widths == sorted(widths, reverse=True),
        "topics": cnn.topics and all(isinstance(topic, str) for topic in cnn.topics),
        "head": (cnn.head.shape, cnn.head_bias.shape) == ((filters, outputs), (outputs,)),
        "biases": cnn.biases.shape == (filters,),
        "weights": all(array.dtype == np.float32 and np.isfinite(array).all() for array in weights),
    }
    if failed := [name for name, passed in checks.items() if not passed]:
        raise ValueError(f"wrong {failed[0]}")


def logits_to_probabilities(logits: Floats) -> Floats:
    """Return the unconditional probabilities of HEADS from `logits`, one row per head."""
    half_logits = np.ascontiguousarray(logits[:, : len(HEADS)].T) * np.float32(0.5)
    probabilities: Floats = np.float32(0.5) * np.tanh(half_logits) + np.float32(0.5)
    probabilities[1:] *= probabilities[0]
    return probabilities
