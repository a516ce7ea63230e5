"""The splits and trainers behind the classifier results. The full evaluations take minutes."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from tocsin.errors import UsageError
from tocsin.evaluation import crisislex, informativeness_benchmark
from tocsin.evaluation.cross_validation import exclude_test_posts
from tocsin.evaluation.dot_plot import plot_results
from tocsin.evaluation.fold_trainer import FoldTrainer, predict_head_logits
from tocsin.evaluation.italian_posts_benchmark import extract_discrete_features, read_italian_posts
from tocsin.evaluation.label_distillation import SoftLabeler
from tocsin.evaluation.sentence_classification_benchmark import read_sentences
from tocsin.filtering.cnn_weights import read_cnn
from tocsin.filtering.keyword_expansion import expand_seed_keywords
from tocsin.filtering.post_classifier import PostClassifier
from tocsin.filtering.training.base_model import TrainingConfig, build_vocabulary
from tocsin.filtering.training.keras_cnn import CnnConfig
from tocsin.filtering.training.training_loop import TrainingSchedule
from tocsin.model_bundle import DEFAULT_MODEL_DIRECTORY, GENERAL_CNN_FILE
from tocsin.text.near_duplicates import compute_near_duplicate_keys

pytestmark = pytest.mark.slow

SCHEDULE = TrainingSchedule(epochs=15, batch_size=8, learning_rate=0.02)


@pytest.fixture(scope="module")
def t26(data):
    return crisislex.read_crisislex_posts(data)


@pytest.fixture(scope="module")
def benchmark_posts(t26):
    return t26[t26["event"].isin(informativeness_benchmark.EVENTS.values())].dropna(
        subset="informative"
    )


def test_a_truncated_repost_is_a_near_duplicate():
    news = "The river has burst its banks and the lower town is being cleared tonight, police say"
    first, repost, other = compute_near_duplicate_keys(
        [news, f"RT @desk: {news[:70]}… http://t.co/1", "The river"]
    )
    assert first == repost != other


def test_the_disaster_sets_have_the_papers_sizes(benchmark_posts):
    sizes = benchmark_posts["event"].value_counts()[list(informativeness_benchmark.EVENTS.values())]
    assert sizes.tolist() == pytest.approx([905, 925, 919, 921, 949], abs=1)


@pytest.mark.parametrize("is_grouped", [False, True])
def test_each_post_is_tested_once_and_only_ungrouped_folds_split_duplicates(
    benchmark_posts, is_grouped
):
    splits = informativeness_benchmark.split_folds(benchmark_posts, is_grouped)
    assert pd.concat(test for _, test in splits).index.sort_values().equals(benchmark_posts.index)
    for train, test in splits:
        duplicates = train.merge(test, on="duplicate_key")
        assert train.index.intersection(test.index).empty
        assert duplicates.empty == is_grouped
        assert (duplicates["event_x"] == duplicates["event_y"]).all()


def test_no_post_of_a_held_out_event_is_trained_on(t26):
    test = crisislex.split_folds_by_event(t26, 6)
    assert sum(part["event"].nunique() for part in test) == 26
    for part in test:
        assert not exclude_test_posts(t26, part)["event"].isin(part["event"]).any()


def test_weights_reset_between_folds_except_after_pretraining():
    posts = pd.DataFrame({"text": ["flood here", "party here"] * 8, "related": [1, 0] * 8})
    vocabulary = build_vocabulary(posts["text"].tolist(), TrainingConfig(teacher_word_count=0))
    vectors = np.random.default_rng(0).normal(0, 0.3, (len(vocabulary), 8)).astype(np.float32)
    trainer = FoldTrainer(vocabulary, {"own": vectors}, CnnConfig(filter_count=8))

    def compute_margin(schedule):
        flood, party = predict_head_logits(trainer.train_cnn(posts, schedule), posts[:2])["related"]
        return flood - party

    no_training = TrainingSchedule(epochs=1, learning_rate=0)
    initial_margin = compute_margin(no_training)
    assert compute_margin(SCHEDULE) > 3 > initial_margin
    assert compute_margin(no_training) == initial_margin
    trainer.pretrain_cnn(posts, SCHEDULE)
    assert compute_margin(no_training) > 3


def test_soft_labels_correct_an_outlier_and_use_no_row_outside_the_fold():
    views = np.array([[3, 0], [0, 3]] * 20, np.float32)
    fold = pd.DataFrame({"related": [0.0, 0] + [1, 0] * 14})
    changed = views.copy()
    changed[len(fold) :] = 7
    first_result, again = (
        SoftLabeler([sparse.csr_matrix(x)], [x]).soften_labels(fold) for x in (views, changed)
    )
    assert first_result["related"][0] > 0.5 > first_result["related"][1]
    assert first_result.equals(again)


def test_sentences_may_be_latin_1_or_empty(tmp_path):
    with pytest.raises(UsageError, match="tocsin data fetch"):
        read_sentences(tmp_path, "subj")
    (tmp_path / "sentences").mkdir()
    (tmp_path / "sentences/subj.all").write_bytes(b"0 a clich\xe9 \x85 again\n1 \n")
    read = read_sentences(tmp_path, "subj")
    assert read[["text", "related"]].to_numpy().tolist() == [["a cliché \x85 again", 0], ["", 1]]


def test_italian_mentions_do_not_leak_the_source_data_set(data):
    posts = read_italian_posts(data)
    assert posts["related"].sum() == 4739
    assert set(posts["text"].str.extractall(r"(@\w+)")[0]) == {"@user"}


def test_the_italian_lexicon_expands_without_a_classifier():
    lexicon = dict(
        expand_seed_keywords(
            read_cnn(DEFAULT_MODEL_DIRECTORY / GENERAL_CNN_FILE),
            PostClassifier([]),
            "any",
            ["scossa"],
            9,
        )
    )
    assert len(lexicon) == 9
    assert lexicon["scossa"] == 1


def test_attardis_features_count_style_patterns_and_lexicon_words():
    features = extract_discrete_features(
        "AIUTO nooo, Scossa e crollo!!! :(", {"scossa": 1, "crollo": 0.5}
    )
    assert np.expm1(features[:6]).round().tolist() == [1, 0, 1, 1, 0, 1]
    assert features[6:] == [2, 0.5, 0.5, 1.5]


def test_a_plot_creates_its_directory(tmp_path):
    results = pd.DataFrame({"event": ["flood", "fire"], "auc": [0.9, None]})
    plot_results(results, ["auc"], "AUC", tmp_path / "new/plot.png")
    assert (tmp_path / "new/plot.png").read_bytes().startswith(b"\x89PNG")
