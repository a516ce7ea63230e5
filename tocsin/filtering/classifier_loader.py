"""Loads a model's classifier. Numba is imported on first use, since many callers never score."""

from functools import lru_cache
from typing import TYPE_CHECKING

from tocsin.model_bundle import ModelBundle

if TYPE_CHECKING:
    from tocsin.filtering.post_classifier import PostClassifier


@lru_cache(maxsize=4)
def load_classifier(model: ModelBundle) -> PostClassifier:
    """Return the classifier of `model`. Raises TocsinError if one of its CNNs is damaged."""
    from tocsin.filtering.cnn_inference import load_folded_cnn
    from tocsin.filtering.post_classifier import PostClassifier

    return PostClassifier(list(map(load_folded_cnn, model.list_cnn_files())))
