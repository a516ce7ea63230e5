"""Splits posts for cross-validation, keeping near-duplicates on one side."""

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from tocsin.text.near_duplicates import compute_near_duplicate_keys

RANDOM_SEED = 0


def build_fold_masks(strata: pd.Series, count: int, groups: pd.Series | None) -> list[np.ndarray]:
    """Return the test masks of `count` folds, stratified by `strata`, that split no `groups`."""
    splitter = StratifiedKFold if groups is None else StratifiedGroupKFold
    splits = splitter(count, shuffle=True, random_state=RANDOM_SEED).split(strata, strata, groups)
    return [np.isin(np.arange(len(strata)), test) for _, test in splits]


def add_duplicate_keys(posts: pd.DataFrame) -> pd.DataFrame:
    """Return `posts` with a column `duplicate_key`, which near-duplicates share."""
    return posts.assign(duplicate_key=compute_near_duplicate_keys(posts["text"]))


def exclude_test_posts(posts: pd.DataFrame, test: pd.DataFrame) -> pd.DataFrame:
    """Return `posts` without the `test` posts and their near-duplicates."""
    return posts[~posts["duplicate_key"].isin(test["duplicate_key"])]
