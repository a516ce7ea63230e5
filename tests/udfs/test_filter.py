import pyarrow as pa
import pytest

from tocsin.filtering.classifier_loader import load_classifier
from tocsin.model_bundle import load_model
from tocsin.udfs.filter import classify, score

pytestmark = pytest.mark.slow

TEXTS = ["earthquake!! the whole house is shaking", "lunch", "", None, "地震だ " * 2000]


def test_udf_scores_match_the_library(spark):
    posts = spark.createDataFrame([(text,) for text in TEXTS], "body string")
    scored = posts.select(score("body").alias("scores")).select("scores.*").toArrow()
    expected = load_classifier(load_model()).score_texts(pa.array([text or "" for text in TEXTS]))
    assert scored.drop_columns("model_version").to_pylist() == expected.to_pylist()
    assert set(scored["model_version"].to_pylist()) == {load_model().version}


def test_classify_keeps_other_columns_and_scores_no_repost_as_firsthand(spark):
    rows = [(1, TEXTS[0], False), (2, TEXTS[0], True), (3, TEXTS[0], None)]
    posts = spark.createDataFrame(rows, "`my.id` int, text string, is_repost boolean")
    scored = posts.transform(classify).transform(classify)
    assert scored.columns[:4] == ["my.id", "text", "is_repost", "topic"]
    assert [row.firsthand > 0.5 for row in scored.collect()] == [True, False, True]
