import csv
from itertools import product

import pytest

from tocsin.evaluation.in_region_benchmark import evaluate_on_disasters, read_region_posts
from tocsin.model_bundle import load_model

pytestmark = pytest.mark.slow


def write_region_csv(data, disaster, rows):
    (data / "region").mkdir(exist_ok=True)
    with (data / "region" / f"{disaster}.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("time", "user", "area", "text"), *rows])


def test_duplicates_count_once_and_a_post_listed_on_both_sides_not_at_all(tmp_path):
    duplicates = [(1, "a", "affected", "Rain!"), (2, "b", "affected", "rain http://t.co/1")]
    both = [(3, "c", area, "wind") for area in ("affected", "unaffected")]
    write_region_csv(tmp_path, "storm", [*duplicates, *both, (4, "d", "unaffected", "NA")])
    assert read_region_posts(tmp_path)["text"].tolist() == ["Rain!", "NA"]


def test_a_model_is_tested_on_a_disaster_that_it_was_not_trained_on(tmp_path):
    # A word means inside in one disaster and outside in the other, so a fair model is wrong.
    for name, words in ("one", ("river", "bridge")), ("two", ("bridge", "river")):
        rows = [
            (
                0,
                f"{name}{tag}",
                area,
                f"flood damage index the {word} {name}{tag}" + " now" * (tag < "b"),
            )
            for area, word in zip(("affected", "unaffected"), words, strict=True)
            for tag in map("".join, product("abcd", repeat=2))
        ]
        write_region_csv(tmp_path, name, rows)
    results = evaluate_on_disasters(tmp_path, load_model()).to_pydict()
    assert results["disaster"] == ["one", "two", "all"]
    assert results["posts"] == [32, 32, 64]
    assert results["bag_of_words"] == [0, 0, 0]
