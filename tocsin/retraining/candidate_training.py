"""Trains a candidate: the serving model, fine-tuned on the warehouse's labels and history."""

import logging
from pathlib import Path

import pandas as pd

from tocsin.detection.training.pipelines import fine_tune_on_history
from tocsin.errors import TocsinError
from tocsin.filtering.cnn_weights import read_cnn
from tocsin.filtering.training.fine_tuning import fine_tune_cnn
from tocsin.filtering.training.synthetic_corpus import generate_synthetic_posts
from tocsin.model_bundle import GENERAL_CNN_FILE, ModelBundle, get_topic_file_name, save_model
from tocsin.retraining.post_history import PostHistory
from tocsin.text.near_duplicates import extract_letters

log = logging.getLogger(__name__)

_CORPUS_POST_COUNT, _FEED_POST_COUNT = 24_000, 4000


def train_candidate(
    parent: ModelBundle, labeled: pd.DataFrame, history: PostHistory, directory: Path, seed: int
) -> ModelBundle:
    """Fine-tune `parent` with `seed` into `directory`: CNNs on `labeled`, then on `history`."""
    labeled_texts = set(map(extract_letters, labeled["text"]))
    corpus = generate_synthetic_posts(2, seed)["text"].sample(_CORPUS_POST_COUNT, random_state=seed)
    corpus = [text for text in corpus if extract_letters(text) not in labeled_texts]
    feed = history.sample_texts(_FEED_POST_COUNT, seed)
    feed = [text for text in feed if extract_letters(text) not in labeled_texts]
    files = {}
    topic_paths = parent.directory.glob(get_topic_file_name("*"))
    for path in [parent.directory / GENERAL_CNN_FILE, *topic_paths]:
        cnn = read_cnn(path)
        topic_mask = labeled["topic"].isin(cnn.topics)
        if path.name == GENERAL_CNN_FILE:
            topic_mask |= labeled["topic"].isna()
        if topic_mask.any():
            examples = labeled[topic_mask | (labeled["related"] == 0)]
            log.info("Fine-tuning %s on %d labelled posts.", path.name, len(examples))
            files[path.name] = fine_tune_cnn(cnn, examples, corpus, feed, seed).to_bytes()
    model = save_model(directory, parent, files)
    detector_input = history.build_detector_input(model)
    try:
        files = fine_tune_on_history(model, detector_input, [], seed).to_model_files()
        return save_model(directory, model, files)
    except TocsinError as error:
        log.info("The forecaster is unchanged. %s", error)
        return model
