"""Attardi et al.'s experiment: the gain from discriminative embeddings on Italian posts."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import f1_score, precision_score, recall_score
from sklearn.svm import LinearSVC
from tqdm import tqdm

from tocsin.datasets.local_files import find_dataset_files
from tocsin.evaluation.cross_validation import RANDOM_SEED, add_duplicate_keys, build_fold_masks
from tocsin.evaluation.dot_plot import plot_results
from tocsin.evaluation.fold_trainer import FoldTrainer, predict_head_logits
from tocsin.evaluation.label_distillation import sum_token_embeddings
from tocsin.filtering.keyword_expansion import expand_seed_keywords
from tocsin.filtering.post_classifier import PostClassifier
from tocsin.filtering.training.base_model import TrainingConfig, build_embeddings, build_vocabulary
from tocsin.filtering.training.public_datasets import load_background_posts
from tocsin.filtering.training.training_loop import TrainingSchedule
from tocsin.filtering.vocabulary import Vocabulary
from tocsin.text.patterns import MENTION

_FOLD_COUNT = 5
_CONFIG = TrainingConfig(teacher_word_count=0, schedule=TrainingSchedule(epochs=3, batch_size=64))
_SEED_WORDS = ("terremoto", "scossa", "alluvione", "frana", "crollo", "vittime")
_LEXICON_SIZE = 292
_STYLE_PATTERNS = (
    r"\b[A-Z]{2,}\b",  # upper case
    r"[:;]-?[)D]",  # positive emoticon
    r":'?-?\(",  # negative emoticon
    r"([^\W\d])\1\1",  # elongated word
    r"(?i)\b(non?|mai|né|nessun[oa]?|niente|nulla|senza)\b",  # negation
    r"[!?]{2,}",
)
_METRICS = {"precision": precision_score, "recall": recall_score, "f1": f1_score}


def evaluate_italian_classifiers(data_directory: Path, plot_directory: Path) -> pa.Table:
    """Return precision, recall and F1 in percent, over folds that group near-duplicates."""
    posts = read_italian_posts(data_directory)
    labels = posts["related"]
    vocabulary = build_vocabulary(posts["text"].tolist(), _CONFIG, min_count=2)
    logits = pd.DataFrame(index=posts.index)
    masks = build_fold_masks(labels, _FOLD_COUNT, posts["duplicate_key"])
    for test_mask in tqdm(masks, "folds", disable=None):
        for name, fold_logits in _predict_fold(posts, test_mask, vocabulary):
            logits.loc[test_mask, name] = fold_logits
    scores = {
        name: {classifier: metric(labels, values > 0) for classifier, values in logits.items()}
        for name, metric in _METRICS.items()
    }
    results = (100 * pd.DataFrame(scores)).round(2).sort_index().reset_index(names="classifier")
    return plot_results(results, list(_METRICS), "%", plot_directory / "italian.png")


def read_italian_posts(data_directory: Path) -> pd.DataFrame:
    """Return the posts of Cresci et al. and everyday Italian ones, labelled by `related`."""
    path = find_dataset_files(data_directory, "italian/*.csv*")[0]
    crises = pd.read_csv(path, keep_default_na=False)
    crises["related"] = (crises["class"] != "not relevant").astype(int)
    splits = (load_background_posts(data_directory, held_out) for held_out in (False, True))
    everyday = pd.concat(split.to_pandas() for split in splits).query("lang == 'it'")
    posts = pd.concat([crises, everyday.assign(related=0)], ignore_index=True)
    # The everyday set normalizes mentions and links, which would leak the label.
    texts = posts["text"].str.replace(MENTION, "@user", regex=True)
    texts = texts.str.replace(r"\bhttp\S*", "http://t", regex=True)
    return add_duplicate_keys(pd.DataFrame({"text": texts, "related": posts["related"]}))


def extract_discrete_features(text: str, lexicon: Mapping[str, float]) -> list[float]:
    """Return the style features of `text`, then the count, min, last and sum of its `lexicon`."""
    scores = [lexicon[word] for word in re.findall(r"\w+", text.lower()) if word in lexicon]
    style = [np.log1p(len(re.findall(pattern, text))) for pattern in _STYLE_PATTERNS]
    return [*style, len(scores), min(scores, default=0), [0, *scores][-1], sum(scores)]


def _predict_fold(
    posts: pd.DataFrame, is_test: np.ndarray, vocabulary: Vocabulary
) -> Iterator[tuple[str, pd.Series]]:
    train = posts[~is_test]
    texts, is_related = train["text"].tolist(), train["related"] == 1
    embeddings = build_embeddings(vocabulary, texts, is_related, _CONFIG, RANDOM_SEED)
    generic = {name: vectors for name, vectors in embeddings.items() if name != "discriminative"}
    ngrams = CountVectorizer(ngram_range=(2, 4), binary=True, min_df=2).fit(train["text"])
    tokens = vocabulary.tokenize(pa.array(posts["text"]))
    for variant, vectors in (("without", generic), ("with", embeddings)):
        trainer = FoldTrainer(vocabulary, vectors, _CONFIG.cnn_config, _CONFIG.subwords)
        cnn = trainer.train_cnn(train, _CONFIG.schedule)
        yield f"CNN {variant} discriminative", predict_head_logits(cnn, posts[is_test])["related"]
        if vectors is generic:  # Both SVMs get this lexicon, so only the embedding differs.
            no_filter = PostClassifier([])
            words = expand_seed_keywords(cnn, no_filter, "disaster", _SEED_WORDS, _LEXICON_SIZE)
            lexicon = dict(words)
            style = np.array([extract_discrete_features(text, lexicon) for text in posts["text"]])
            discrete = [ngrams.transform(posts["text"]), style]
        continuous = sum_token_embeddings(tokens, np.hstack(list(vectors.values())))
        features = sparse.hstack([*discrete, continuous], "csr")
        svm = LinearSVC(C=0.05, random_state=RANDOM_SEED).fit(features[~is_test], train["related"])
        yield f"SVM {variant} discriminative", svm.decision_function(features[is_test])
