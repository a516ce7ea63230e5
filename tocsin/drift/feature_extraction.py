"""Feature vectors for drift detection, derived from the filter's CNN."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
from scipy import sparse

from tocsin.columnar.conversion import normalize_rows
from tocsin.filtering.classifier_loader import load_classifier
from tocsin.filtering.cnn_weights import Floats, read_cnn
from tocsin.model_bundle import GENERAL_CNN_FILE, ModelBundle

_BUCKET_COUNT = 1024


class DriftFeatureExtractor:
    """Concatenates the pooled filters, mean embedding and hashed tokens of `model`, at unit norm.

    The first two generalize to new posts. The tokens distinguish new stories, and are weighted by
    their inverse document frequency in `baseline_texts`.
    """

    def __init__(self, model: ModelBundle, baseline_texts: pa.Array) -> None:
        cnn = load_classifier(model).cnns[0]
        identity = np.eye(len(cnn.steps), dtype=np.float32)
        self._headless = replace(cnn, head=identity, head_bias=np.zeros_like(cnn.steps))
        embeddings = read_cnn(model.directory / GENERAL_CNN_FILE).embeddings
        self._vectors = np.hstack(list(embeddings.values()))
        token_count, rng = len(self._vectors), np.random.default_rng(0)
        document_counts = self._count_tokens(baseline_texts).sign().sum(axis=0)
        idf = np.log((1 + len(baseline_texts)) / (1 + document_counts))
        signed = (idf * rng.choice([-1, 1], token_count)).astype(np.float32)
        coordinates = np.arange(token_count), rng.integers(_BUCKET_COUNT, size=token_count)
        self._hashing = sparse.csr_array((signed, coordinates), (token_count, _BUCKET_COUNT))

    def __call__(self, texts: pa.Array) -> Floats:
        """Return a feature row for each of `texts`."""
        counts = self._count_tokens(texts)
        pooled = self._headless.compute_logits(self._headless.vocabulary.tokenize(texts))
        embedded = normalize_rows(counts @ self._vectors)
        semantic = normalize_rows(np.hstack([normalize_rows(pooled), embedded]))
        hashed = normalize_rows((counts.sign() @ self._hashing).toarray())
        return normalize_rows(np.hstack([semantic, hashed]))

    def _count_tokens(self, texts: pa.Array) -> sparse.csr_array:
        ids, offsets = self._headless.vocabulary.tokenize(texts)
        coordinates = np.repeat(np.arange(len(texts)), np.diff(offsets)), ids[: offsets[-1]]
        ones = np.ones(offsets[-1], np.float32)
        return sparse.csr_array((ones, coordinates), (len(texts), len(self._vectors)))
