"""The label files follow the guideline, and the manual's figures follow from them."""

import csv
import re
from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

from tocsin.text.near_duplicates import compute_near_duplicate_keys

ROOT = Path(__file__).parents[2]
GUIDELINE = (ROOT / "docs/reference/labelling.md").read_text(encoding="utf-8")


def read_table(path):
    return pd.read_csv(ROOT / path, sep="\t", dtype=str, na_filter=False, quoting=csv.QUOTE_NONE)


def read_labels(name):
    return read_table(f"tocsin/filtering/corpus/{name}.tsv")


def list_guideline_values(heading):
    section = GUIDELINE.partition(f"### {heading}\n")[2].partition("\n#")[0]
    return set(re.findall(r"(?m)^\| `(\w+)`", section))


def extract_label(labels, name):
    if name == "role":
        return labels["role"]
    if name == "main_topic":
        return labels["topics"].str.partition(" ")[0]
    return (labels["role"] == name) | labels["impacts"].str.contains(name)


@pytest.mark.parametrize("name", ["crisis_labels", "crisis_labels_second_pass", "written_posts"])
def test_labels_use_only_the_values_of_the_guideline(name):
    labels = read_labels(name)
    assert set(labels["role"]) == list_guideline_values("Role")
    assert set(" ".join(labels["topics"]).split()) <= list_guideline_values("Topics")
    assert set(" ".join(labels["impacts"]).split()) == list_guideline_values("Impacts")
    assert ((labels["role"] == "unrelated") == (labels["topics"] == "")).all()


def test_the_documented_agreement_is_that_of_the_two_passes():
    first = read_labels("crisis_labels").set_index("key")
    second = read_labels("crisis_labels_second_pass").set_index("key")
    assert first.index.is_unique
    rows = re.findall(r"(?m)^\| `(\w+)` \| ([\d,]*) ?\| (0\.\d+) \|$", GUIDELINE)
    assert len(rows) == 8
    for name, count, kappa in rows:
        labels = extract_label(first, name)
        actual = cohen_kappa_score(labels[second.index], extract_label(second, name))
        assert f"{actual:.2f}" == kappa, name
        assert not count or f"{labels.sum():,}" == count


def test_the_multilingual_test_set_is_balanced_and_absent_from_the_written_posts():
    test = read_table("tests/filtering/multilingual_test_posts.tsv")
    written = read_labels("written_posts")
    assert test.groupby(["lang", test["topic"] == ""]).size().tolist() == [20] * 48
    assert set(test["lang"]) == set(written["lang"])
    test_keys = set(compute_near_duplicate_keys(test["text"]))
    assert test_keys.isdisjoint(compute_near_duplicate_keys(written["text"]))
