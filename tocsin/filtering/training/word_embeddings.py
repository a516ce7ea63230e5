"""Word vectors for a vocabulary: trained with word2vec, read from a file, or reduced by PCA."""

import struct
import zlib
from collections.abc import Iterable
from compression.zstd import ZstdError
from itertools import chain
from lzma import LZMAError
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from sklearn.decomposition import PCA
from smart_open import open as open_compressed

from tocsin.errors import TocsinError
from tocsin.filtering.cnn_weights import Floats
from tocsin.filtering.vocabulary import SPECIAL_TOKENS, Vocabulary
from tocsin.runtime.gensim_install import ensure_gensim_installed
from tocsin.text.normalization import split_normalized_words

_TARGET_RMS = 0.3
if TYPE_CHECKING:
    from gensim.models import KeyedVectors

_FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")
_DECOMPRESSION_ERRORS = (EOFError, LZMAError, OSError, ZstdError, zlib.error)
_PARSE_ERRORS = (MemoryError, NotImplementedError, ValueError, struct.error)


def reduce_dimensions(vectors: Floats, size: int) -> Floats:
    """Return `size` principal components of `vectors`, after zero rows for SPECIAL_TOKENS."""
    vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    pca = PCA(min(size, *vectors.shape), svd_solver="covariance_eigh").fit(vectors)
    # Partly whitened, or a few components, such as a word's frequency, would dominate the rest.
    components = pca.transform(vectors) / pca.explained_variance_**0.25
    return rescale_embeddings(np.pad(components, ((len(SPECIAL_TOKENS), 0), (0, 0))))


def train_word2vec(texts: list[str], vocabulary: Vocabulary, size: int, seed: int) -> Floats:
    """Train skip-gram vectors of `size` on `texts`. Rare words of `vocabulary` get zeros."""
    ensure_gensim_installed()
    from gensim.models import Word2Vec

    rows = [row.tolist() for row in vocabulary.tokenize(pa.array(texts)).split_by_post()]
    # Only with one worker does `seed` determine the result.
    trained = Word2Vec(rows, vector_size=size, sg=1, min_count=3, epochs=3, seed=seed, workers=1).wv
    vectors = np.zeros((len(vocabulary), size), np.float32)
    vectors[trained.index_to_key] = trained.vectors - trained.vectors.mean(axis=0)
    return rescale_embeddings(vectors)


def load_file_embeddings(path: Path, vocabulary: Vocabulary, seed: int) -> Floats:
    """Return the vectors for `vocabulary` at `path`, and noise from `seed` for missing words.

    Raises TocsinError if the file is invalid or has none of the words.
    """
    loaded = read_word_vectors(path)
    file_words = pa.array(loaded.index_to_key, pa.string())
    row_by_words: dict[tuple[str, ...], int] = {}
    for row, words in enumerate(split_normalized_words(file_words, vocabulary.char_table)):
        row_by_words.setdefault(tuple(words), row)  # The most frequent spelling comes first.
    rows = np.array([row_by_words.get((word,), -1) for word in vocabulary.words])
    if (rows < 0).all():
        raise TocsinError(f"{path}: none of its words occurs in the training posts.")
    vectors = rescale_embeddings(loaded.vectors[rows] * (rows >= 0)[:, None])
    noise = np.random.default_rng(seed).normal(0, _TARGET_RMS / 3, vectors.shape)
    return np.where((rows >= 0)[:, None], vectors, noise).astype(np.float32)


def rescale_embeddings(vectors: Floats) -> Floats:
    """Scale the nonzero `vectors` to _TARGET_RMS, so that no embedding dominates initially."""
    nonzero = vectors[vectors.any(axis=1)]
    return np.asarray(vectors * _TARGET_RMS / np.sqrt(np.mean(nonzero**2)), np.float32)


def read_word_vectors(path: Path) -> KeyedVectors:
    """Return the words and vectors at `path`. Raises TocsinError if the file is invalid."""
    try:
        loaded = _parse_vector_file(path)
        if not (loaded.vectors.any() and np.isfinite(loaded.vectors.sum())):
            raise ValueError("its numbers are missing, all zero, or NaN")
    except _DECOMPRESSION_ERRORS + _PARSE_ERRORS as error:
        if getattr(error, "errno", None):  # An I/O error, and not invalid content.
            raise
        cause = str(error)[:200] or "too large for the memory"
        raise TocsinError(
            f"{path}: not GloVe, word2vec or fastText vectors ({cause}). As text they are "
            "UTF-8, and every line has one word and its numbers, separated by spaces."
        ) from error
    return loaded


def _parse_vector_file(path: Path) -> KeyedVectors:
    ensure_gensim_installed()
    from gensim.models import KeyedVectors
    from gensim.models.fasttext import load_facebook_vectors

    with open_compressed(str(path), "rb") as stream:
        first_line = stream.readline(1 << 16)
        if first_line.startswith(b"\x80"):  # gensim's native format is pickle, which can run code.
            raise ValueError("it is a pickle. Export it with save_word2vec_format")
        if first_line.startswith(_FASTTEXT_MAGIC):
            return load_facebook_vectors(str(path))
        if ".bin" in path.suffixes:
            return KeyedVectors.load_word2vec_format(str(path), binary=True, encoding="utf-8-sig")
        header = first_line.decode("utf-8-sig").split()
        if has_header := len(header) == 2 and all(map(str.isdecimal, header)):
            word_count = _count_valid_lines(enumerate(stream, 2), int(header[1]))
            if word_count != int(header[0]):
                raise ValueError(f"line 1 announces {header[0]} words, and {word_count} follow")
        else:
            dimensions = first_line.rstrip().count(b" ")
            word_count = _count_valid_lines(enumerate(chain([first_line], stream), 1), dimensions)
    return KeyedVectors.load_word2vec_format(
        str(path), no_header=not has_header, limit=word_count, encoding="utf-8-sig"
    )


def _count_valid_lines(lines: Iterable[tuple[int, bytes]], dimensions: int) -> int:
    """Raise ValueError unless all `lines` have `dimensions` values. gensim would broadcast one."""
    if dimensions < 2:
        raise ValueError("its numbers are missing: a vector has at least two")
    word_count, first_blank_line = 0, None
    for line_number, line in lines:
        if line.isspace():
            first_blank_line = first_blank_line or line_number
        elif first_blank_line:
            raise ValueError(f"line {first_blank_line} is empty")
        elif (value_count := line.rstrip().count(b" ")) != dimensions:
            raise ValueError(f"line {line_number} has {value_count} of {dimensions} numbers")
        else:
            word_count += 1
    return word_count
