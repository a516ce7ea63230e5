import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tocsin.filtering.classifier_loader import load_classifier
from tocsin.filtering.cnn_inference import fold_cnn
from tocsin.filtering.cnn_weights import HEADS, logits_to_probabilities, read_cnn
from tocsin.filtering.training import public_datasets
from tocsin.filtering.training.keras_cnn import (
    PAPER_CNN_CONFIG,
    build_network,
    network_to_weights,
    predict_logits,
    weights_to_network,
)
from tocsin.model_bundle import DEFAULT_MODEL_DIRECTORY, GENERAL_CNN_FILE, load_model

pytestmark = pytest.mark.slow

CNN = read_cnn(DEFAULT_MODEL_DIRECTORY / GENERAL_CNN_FILE)


@pytest.fixture(scope="module")
def network():
    return weights_to_network(CNN)


def compute_max_error(network, texts):
    """Return the largest difference in any probability between the folded CNN and `network`."""
    actual = load_classifier(load_model()).score_texts(pa.array(texts))
    logits = predict_logits(network, CNN.vocabulary.tokenize(pa.array(texts)))
    expected = logits_to_probabilities(logits)
    return np.abs(np.array([actual[head] for head in HEADS]) - expected).max()


def test_kernel_matches_keras_on_real_posts(network, data):
    assert (
        compute_max_error(network, public_datasets.load_crisislex_t26(data)["text"].tolist())
        < 0.001
    )


@pytest.mark.parametrize(
    "text", ["", " ", "earthquake", "地震", "the street is flooding. " * 2000], ids=len
)
def test_kernel_matches_keras_on_empty_one_word_and_long_posts(network, text):
    assert compute_max_error(network, [text]) < 0.001


@given(words=st.lists(st.sampled_from(CNN.vocabulary.spellings[11:3000]) | st.text(), max_size=30))
def test_kernel_matches_keras_on_arbitrary_words(network, words):
    assert compute_max_error(network, [" ".join(words)]) < 0.001


def test_kernel_matches_keras_with_paper_kernel_widths():
    vectors = np.random.default_rng(0).normal(0, 0.3, (len(CNN.vocabulary), 8)).astype(np.float32)
    network = build_network(
        {"glove": vectors[:, :3], "word2vec": vectors[:, 3:]}, 4, PAPER_CNN_CONFIG
    )
    tokens = CNN.vocabulary.tokenize(pa.array(["", "quake", "the whole house shook for a minute"]))
    folded = fold_cnn(network_to_weights(network, CNN.vocabulary, ["earthquake"]))
    np.testing.assert_allclose(
        folded.compute_logits(tokens), predict_logits(network, tokens), atol=0.001
    )
