"""The multilingual teacher: a sentence encoder (Reimers and Gurevych) that is too slow to serve.

It gives translations similar vectors, so training in one language transfers to the others.
"""

import io
import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from filelock import FileLock
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from platformdirs import user_cache_path
from safetensors.numpy import load_file
from sentencepiece import SentencePieceProcessor
from tqdm import tqdm

from tocsin.errors import TocsinError
from tocsin.filtering.cnn_weights import Floats
from tocsin.storage.atomic_write import write_atomically

TEACHER_MODEL_ID = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
TEACHER_REVISION = "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
TEACHER_DIMENSIONS = 384
_LAYER_COUNT, _HEAD_COUNT, _MAX_PIECES, _TOKENS_PER_BATCH = 12, 12, 126, 1024
_BOS_ID, _EOS_ID, _UNK_ID = 0, 2, 3


class TeacherEncoder:
    """The encoder, downloaded on first use, with a disk cache of its outputs."""

    @cached_property
    def tokenizer(self) -> SentencePieceProcessor:
        """The encoder's subword tokenizer."""
        return SentencePieceProcessor(model_file=download_model_file("sentencepiece.bpe.model"))

    def embed_texts(self, texts: Sequence[str]) -> Floats:
        """Return the vector of each of `texts`. Raises TocsinError if the download fails."""
        path = user_cache_path("tocsin", ensure_exists=True) / f"teacher-{TEACHER_REVISION[:8]}.npz"
        cache = _read_cache(path)
        if missing := sorted(set(texts) - cache.keys()):
            vectors = self._embed_uncached(missing).astype(np.float16)
            with FileLock(path.with_suffix(".lock")):
                cache = _read_cache(path) | dict(zip(missing, vectors, strict=True))
                _write_cache(path, cache)
        return np.array([cache[text] for text in texts], np.float32).reshape(-1, TEACHER_DIMENSIONS)

    @cached_property
    def _weights(self) -> dict[str, Floats]:
        return load_file(download_model_file("model.safetensors"))

    def _embed_uncached(self, texts: list[str]) -> Floats:
        # The encoder's ids are SentencePiece's plus one.
        rows = [
            [_BOS_ID, *(piece + 1 if piece else _UNK_ID for piece in row[:_MAX_PIECES]), _EOS_ID]
            for row in self.tokenizer.encode(texts)
        ]
        lengths = np.array([len(row) for row in rows])
        batches = []
        for length in np.unique(lengths):
            indices = np.flatnonzero(lengths == length)
            batches += np.array_split(indices, 1 + len(indices) * length // _TOKENS_PER_BATCH)
        vectors = np.empty((len(texts), TEACHER_DIMENSIONS), np.float32)
        for batch in tqdm(batches, "teacher", disable=None):
            vectors[batch] = self._run_bert(np.array([rows[index] for index in batch]))
        return vectors

    def _run_bert(self, ids: NDArray[np.int64]) -> Floats:
        """Return the mean-pooled output for `ids`, which are texts of equal length."""
        states = self._weights["embeddings.word_embeddings.weight"][ids]
        states += self._weights["embeddings.position_embeddings.weight"][: ids.shape[1]]
        states += self._weights["embeddings.token_type_embeddings.weight"][0]
        states = states.reshape(-1, TEACHER_DIMENSIONS)
        self._apply_layer_norm("embeddings", states)
        for layer in (f"encoder.layer.{index}" for index in range(_LAYER_COUNT)):
            names = (f"{layer}.attention.self.{part}" for part in ("query", "key", "value"))
            query, key, value = (
                self._apply_dense(name, states).reshape(*ids.shape, _HEAD_COUNT, -1).swapaxes(1, 2)
                for name in names
            )
            attention = query @ key.swapaxes(2, 3) * (_HEAD_COUNT / TEACHER_DIMENSIONS) ** 0.5
            attention = np.exp(attention - attention.max(axis=-1, keepdims=True))
            attention /= attention.sum(axis=-1, keepdims=True)
            context = (attention @ value).swapaxes(1, 2).reshape(-1, TEACHER_DIMENSIONS)
            states += self._apply_dense(f"{layer}.attention.output.dense", context)
            self._apply_layer_norm(f"{layer}.attention.output", states)
            hidden = self._apply_dense(f"{layer}.intermediate.dense", states)
            # GELU, by its tanh approximation.
            hidden *= 0.5 + 0.5 * np.tanh(hidden * (0.7978846 + 0.0356774 * hidden * hidden))
            states += self._apply_dense(f"{layer}.output.dense", hidden)
            self._apply_layer_norm(f"{layer}.output", states)
        return np.asarray(states.reshape(*ids.shape, TEACHER_DIMENSIONS).mean(axis=1))

    def _apply_dense(self, name: str, x: Floats) -> Floats:
        return np.asarray(x @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"])

    def _apply_layer_norm(self, name: str, states: Floats) -> None:
        states -= states.mean(axis=-1, keepdims=True)
        states /= np.sqrt(np.mean(states**2, axis=-1, keepdims=True) + 1e-12)
        states *= self._weights[f"{name}.LayerNorm.weight"]
        states += self._weights[f"{name}.LayerNorm.bias"]


def download_model_file(
    filename: str, model: str = TEACHER_MODEL_ID, revision: str = TEACHER_REVISION
) -> str:
    """Return the cached path of `filename` of `model`. Raises TocsinError if the download fails."""
    try:
        return hf_hub_download(model, filename, revision=revision)
    except OSError as error:
        advice = "Check the network, or set HF_HOME to a copy of a cache that has it"
        raise TocsinError(f"{model}: no download ({type(error).__name__}). {advice}.") from error


def _read_cache(path: Path) -> dict[str, NDArray[np.float16]]:
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            return dict(zip(json.loads(arrays["texts"].tobytes()), arrays["vectors"], strict=True))
    except FileNotFoundError, BadZipFile, EOFError, ValueError:  # A corrupt cache is rebuilt.
        return {}


def _write_cache(path: Path, cache: dict[str, NDArray[np.float16]]) -> None:
    texts = np.frombuffer(json.dumps(list(cache)).encode(), np.uint8)
    np.savez(content := io.BytesIO(), texts=texts, vectors=np.array(list(cache.values())))
    write_atomically(path, content.getvalue())
