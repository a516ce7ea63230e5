"""Kumar's experiment: classify posts as inside or outside a disaster region, without coordinates.

The posts are for evaluation only, so the fitted models are discarded.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import GaussianNB, MultinomialNB

from tocsin.briefing import region_classifier as region
from tocsin.briefing.post_selection import filter_and_annotate_posts
from tocsin.columnar.conversion import filter_rows, to_string_array
from tocsin.datasets.local_files import find_dataset_files
from tocsin.detection.event_detector import detect_events
from tocsin.evaluation.cross_validation import RANDOM_SEED, add_duplicate_keys, exclude_test_posts
from tocsin.evaluation.labeled_recordings import load_scored_recordings
from tocsin.filtering.classifier_loader import load_classifier
from tocsin.model_bundle import ModelBundle
from tocsin.places.post_geocoder import geocode_posts
from tocsin.posts.record_validation import derive_repost_fields

_POST_KEY_COLUMNS = ["disaster", "time", "user", "text"]
# The paper counts noun and verb phrases with a tagger. Capitals and suffixes approximate them.
_PATTERNS = {
    "entities": r"(?<=[a-z,] )[A-Z][a-z]+",
    "actions": r"(?i)\b[a-z]{3,}(?:ing|ed)\b",
    "emotions": r"[:;]-?[()DP]|[\U0001f600-\U0001f64f]|!",
    "words": r"\S+",
}


def evaluate_on_disasters(data_directory: Path, model: ModelBundle) -> pa.Table:
    """Return each method's AUC on each disaster, trained on the others, and the mean."""
    posts = read_region_posts(data_directory)
    texts = to_string_array(posts["text"].tolist())
    nulls = pa.nulls(len(texts), pa.string())
    fields = {"text": texts, "client": nulls, **derive_repost_fields(texts, None, nulls)}
    scored = load_classifier(model).classify_posts(pa.table(fields))
    features = pd.DataFrame(region.extract_behavior_features(scored)).drop(columns="mobile")
    matches = {name: posts["text"].str.count(pattern) for name, pattern in _PATTERNS.items()}
    features = features.astype(float).assign(**matches)
    features["novelty"] = posts.groupby("disaster")["text"].transform(_compute_mean_surprisal)
    posts["tocsin"] = region.compute_inside_log_odds(scored)
    posts["on_topic"] = scored["topic"].is_valid()
    rows = []
    for disaster, test in posts.groupby("disaster"):
        train = exclude_test_posts(posts[~posts["user"].isin(test["user"])], test)
        predictions = _fit_and_predict(train, test, features) | {"tocsin": test["tocsin"]}
        aucs = {name: roc_auc_score(test["inside"], scores) for name, scores in predictions.items()}
        on_topic = test[test["on_topic"]]
        aucs["tocsin_on_topic"] = roc_auc_score(on_topic["inside"], on_topic["tocsin"])
        counts = {"posts": len(test), "inside": test["inside"].sum(), "on_topic": len(on_topic)}
        rows.append({"disaster": disaster, **counts, **aucs})
    table = pd.DataFrame(rows).set_index("disaster")
    table.loc["all"] = table[list(counts)].sum().combine_first(table.mean())
    table = table.astype(dict.fromkeys(counts, int)).round(3).reset_index()
    return pa.Table.from_pandas(table, preserve_index=False)


def evaluate_on_recordings(data_directory: Path, model: ModelBundle) -> pa.Table:
    """Return the AUC of the brief's classifier on the located posts of the recordings' events."""
    rows = []
    for stream, scored, _ in load_scored_recordings(data_directory, model):
        geocoded, events = geocode_posts(scored), detect_events(scored, model).events
        if not events:
            continue
        parts = (filter_and_annotate_posts(event, geocoded, events) for event in events)
        posts = pa.concat_tables(filter_rows(p, region.has_known_location(p)) for p in parts)
        is_inside, log_odds = region.is_inside_region(posts), region.compute_inside_log_odds(posts)
        if is_inside.any() and not is_inside.all():
            counts = {"stream": stream, "posts": len(posts), "inside": int(is_inside.sum())}
            metrics = {
                "tocsin": roc_auc_score(is_inside, log_odds),
                "inside_if_guessed_so": is_inside[log_odds >= 0].mean(),
                "inside_if_not": is_inside[log_odds < 0].mean(),
            }
            rows.append(counts | {name: round(float(value), 3) for name, value in metrics.items()})
    return pa.Table.from_pylist(rows)


def read_region_posts(data_directory: Path) -> pd.DataFrame:
    """Return each disaster's posts without near-duplicates, or posts listed under both areas."""
    posts = pd.concat(
        pd.read_csv(path, dtype=str, na_filter=False).assign(disaster=path.name.split(".")[0])
        for path in find_dataset_files(data_directory, "region/*.csv*")
    ).reset_index(drop=True)
    posts = posts[posts.groupby(_POST_KEY_COLUMNS)["area"].transform("nunique") == 1]
    posts = add_duplicate_keys(posts.assign(inside=posts["area"] == "affected"))
    posts = posts.sort_values(_POST_KEY_COLUMNS)
    return posts.drop_duplicates(["disaster", "duplicate_key"], ignore_index=True)


def _fit_and_predict(
    train: pd.DataFrame, test: pd.DataFrame, features: pd.DataFrame
) -> dict[str, region.FloatArray]:
    # Each class of each disaster has the same weight, or a model would learn the disaster.
    weights = 1 / train.groupby(["disaster", "inside"])["inside"].transform("size")
    weights /= weights.mean()
    vectorizer = CountVectorizer(binary=True, min_df=2)
    words = vectorizer.fit_transform(train["text"]), vectorizer.transform(test["text"])
    behavior = features.loc[train.index], features.loc[test.index]
    forest = RandomForestClassifier(min_samples_leaf=25, random_state=RANDOM_SEED)
    methods = {
        "bag_of_words": (MultinomialNB(), words),
        "naive_bayes": (GaussianNB(), behavior),
        "random_forest": (forest, behavior),
    }
    return {
        name: estimator.fit(x_train, train["inside"], weights).predict_proba(x_test)[:, 1]
        for name, (estimator, (x_train, x_test)) in methods.items()
    }


def _compute_mean_surprisal(texts: pd.Series) -> region.FloatArray:
    """Return the mean surprisal of each text's words, under the unigram model of `texts`."""
    counts = CountVectorizer().fit_transform(texts)
    totals = np.asarray(counts.sum(axis=0)).ravel()
    lengths = np.asarray(counts.sum(axis=1)).ravel().clip(min=1)
    return np.asarray(counts @ -np.log(totals / totals.sum()) / lengths)
