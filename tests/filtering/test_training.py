from codecs import BOM_UTF8
from functools import cache
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tocsin.errors import TocsinError
from tocsin.evaluation.filter_benchmark import load_held_out_examples
from tocsin.filtering.cnn_inference import fold_cnn
from tocsin.filtering.cnn_weights import read_cnn
from tocsin.filtering.post_classifier import PostClassifier
from tocsin.filtering.training import public_datasets, teacher_encoder
from tocsin.filtering.training.base_model import TrainingConfig, train_base_cnn
from tocsin.filtering.training.labeled_examples import BASE_TOPICS, load_base_examples
from tocsin.filtering.training.synthetic_corpus import generate_synthetic_posts
from tocsin.filtering.training.teacher_encoder import TeacherEncoder
from tocsin.filtering.training.training_loop import TrainingSchedule
from tocsin.filtering.training.word_embeddings import load_file_embeddings, read_word_vectors
from tocsin.filtering.vocabulary import Vocabulary
from tocsin.runtime.gensim_install import ensure_gensim_installed
from tocsin.text.character_classes import build_char_table
from tocsin.text.near_duplicates import compute_near_duplicate_keys

pytestmark = pytest.mark.slow

VOCABULARY = Vocabulary.from_spellings(
    {"seisme": "séisme", "flood": "flood", "new": "new"}, build_char_table()
)


def test_training_fits_examples_and_is_deterministic_for_a_seed(tmp_path):
    examples = generate_synthetic_posts(2, 0).query("lang == 'de'").assign(origin="test", weight=1)
    config = TrainingConfig(
        teacher=0, subwords=8, schedule=TrainingSchedule(epochs=6, batch_size=32, token_dropout=0.1)
    )
    first, second = (train_base_cnn(examples, config, seed=1).to_bytes() for _ in range(2))
    assert first == second
    (tmp_path / "cnn.npz").write_bytes(first)
    classifier = PostClassifier([fold_cnn(read_cnn(tmp_path / "cnn.npz"))])
    predicted = classifier.score_texts(pa.array(examples["text"]))["firsthand"].to_numpy() > 0.5
    assert np.mean(predicted == examples["firsthand"]) > 0.9


def test_teacher_embeds_translations_similarly():
    vectors = TeacherEncoder().embed_texts(
        ["The river flooded the town", "El río inundó el pueblo", "I like tea"]
    )
    correlations = np.corrcoef(vectors)[0]
    assert correlations[1] > 0.8 > 0.3 > correlations[2]


@pytest.mark.parametrize("name", ["glove.txt", "word2vec.vec", "word2vec.bin.gz", "fasttext.bin"])
def test_embeddings_load_from_each_file_format(tmp_path, name):
    ensure_gensim_installed()
    from gensim.models import FastText, KeyedVectors
    from gensim.models.fasttext import save_facebook_model

    trained = FastText([["Séisme", "flood"]] * 5, vector_size=4, bucket=10, min_count=1)
    if name == "fasttext.bin":
        save_facebook_model(trained, str(tmp_path / name))
    else:
        KeyedVectors.save_word2vec_format(
            trained.wv,
            str(tmp_path / name),
            binary=".bin" in name,
            write_header="glove" not in name,
        )
    actual = load_file_embeddings(tmp_path / name, VOCABULARY, seed=0)[-3:-1]
    expected = trained.wv[["Séisme", "flood"]]
    np.testing.assert_allclose(
        actual / np.abs(actual).max(), expected / np.abs(expected).max(), atol=1e-4
    )


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("notes.txt", b"these are not vectors\n", "could not convert"),
        ("nan.txt", b"flood 1 nan\n", "NaN"),
        ("tabs.txt", b"flood\t1\t2\n", "numbers are missing"),
        ("lone.txt", b"flood 1 2 3\nnew 4\n", "line 2 has 1 of 3 numbers"),
        ("lone.vec", b"2 3\nflood 1 2 3\nnew 4\n", "line 3 has 1 of 3 numbers"),
        ("counts.txt", b"flood 12\nnew 7\n", "at least two"),
        ("gap.txt", b"flood 1 2\n\nnew 3 4\n", "line 2 is empty"),
        ("joined.vec", b"1 2\nflood 1 2\nnew 3 4\n", "announces 1 words, and 2 follow"),
        ("cut.txt.gz", b"\x1f\x8b\x08", "ended before"),
        ("plain.txt.bz2", b"flood 1 2 3 4 5 6\n", "Invalid data"),
        ("plain.txt.xz", b"flood 1 2 3 4 5 6\n", "not supported"),
        ("plain.txt.zst", b"flood 1 2 3 4 5 6\n", "Unknown frame"),
        ("gensim.kv", b"\x80\x04N.", "a pickle"),
    ],
)
def test_invalid_vector_file_raises_with_path_and_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(TocsinError, match=f"{name}: not GloVe.*{cause}"):
        load_file_embeddings(tmp_path / name, VOCABULARY, seed=0)


@pytest.mark.parametrize("header", [b"", b"2 2\r\n"])
def test_vector_file_may_have_bom_and_crlf(tmp_path, header):
    file = tmp_path / "v.txt"
    file.write_bytes(BOM_UTF8 + header + b"flood 1 2 \r\nnew 3 4\r\n\r\n")
    assert read_word_vectors(file)[["flood", "new"]].tolist() == [[1, 2], [3, 4]]


def test_corrupt_teacher_cache_is_rebuilt(tmp_path, monkeypatch):
    monkeypatch.setattr(teacher_encoder, "user_cache_path", lambda *_, **__: tmp_path)
    monkeypatch.setattr(
        TeacherEncoder,
        "_embed_uncached",
        lambda _, texts: np.ones((len(texts), teacher_encoder.TEACHER_DIMENSIONS)),
    )
    TeacherEncoder().embed_texts(["flood"])
    (file,) = tmp_path.glob("*.npz")
    content = file.read_bytes()
    file.write_bytes(content[:100])
    assert TeacherEncoder().embed_texts(["flood"]).all()
    assert len(file.read_bytes()) == len(content)


def test_teacher_download_failure_names_the_model(monkeypatch):
    monkeypatch.setattr(teacher_encoder, "hf_hub_download", Mock(side_effect=ConnectionError))
    with pytest.raises(TocsinError, match=f"{teacher_encoder.TEACHER_MODEL_ID}: no download"):
        _ = TeacherEncoder().tokenizer


def test_corpus_has_firsthand_posts_of_every_topic_in_twelve_languages():
    posts = generate_synthetic_posts(1, 0)
    firsthand_counts = pd.crosstab(
        *(posts[posts["firsthand"] == 1][key] for key in ("lang", "topic"))
    )
    assert firsthand_counts[list(BASE_TOPICS)].ge(10).all(axis=1).sum() == 12
    assert not posts["text"].str.contains("[{}]").any()


def test_held_out_posts_have_no_near_duplicate_in_training_set(data, monkeypatch):
    load_cached = cache(load_base_examples)
    monkeypatch.setattr("tocsin.filtering.training.labeled_examples._VARIANTS_PER_TEMPLATE", 1)
    monkeypatch.setattr("tocsin.evaluation.filter_benchmark.load_base_examples", load_cached)
    training_set, test_set = load_cached(data, 0, False), load_held_out_examples(data)
    assert set(compute_near_duplicate_keys(training_set["text"])).isdisjoint(
        compute_near_duplicate_keys(test_set["text"])
    )
    assert set(test_set["origin"]) == set(training_set["origin"])
    real = training_set.query("origin != 'written'")["text"]
    assert set(real).isdisjoint(
        public_datasets.load_background_posts(data, held_out=True)["text"].to_pylist()
    )
