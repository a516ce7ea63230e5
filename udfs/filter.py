"""The filter as a pandas UDF, for tocsin's jobs and for your own.

>>> scored = classify(spark.read.json("posts.jsonl"))  # doctest: +SKIP
>>> posts.select(score("body").firsthand)  # doctest: +SKIP
"""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyspark.sql import Column, DataFrame, functions
from pyspark.sql.pandas.functions import pandas_udf
from pyspark.sql.pandas.types import from_arrow_schema

from tocsin.filtering.classifier_loader import load_classifier
from tocsin.filtering.post_classifier import SCORES_SCHEMA
from tocsin.model_bundle import load_model
from tocsin.storage.hdfs_uris import to_absolute_path

_OUTPUT_SCHEMA = from_arrow_schema(SCORES_SCHEMA.append(pa.field("model_version", pa.string())))
_INPUT_SCHEMA = pa.schema([("text", pa.string()), ("is_repost", pa.bool_())])


def score(
    text: Column | str, is_repost: Column | str | None = None, model: str | Path | None = None
) -> Column:
    """Score a column of texts.

    Args:
        text: The texts. A null counts as empty.
        is_repost: Whether each post is a repost, which is never firsthand. A null counts as false.
        model: A model directory on HDFS, or one that the executors can read. It is cached.

    Returns:
        A struct of `topic`, `related`, `informative`, `firsthand` and `model_version`.
    """
    directory = model and to_absolute_path(model)

    @pandas_udf(_OUTPUT_SCHEMA)  # type: ignore[call-overload, untyped-decorator]
    def tocsin_filter(batches: Iterator[tuple[pd.Series, pd.Series]]) -> Iterator[pd.DataFrame]:
        bundle = load_model(directory)
        for batch in batches:
            posts = pa.table(list(batch), schema=_INPUT_SCHEMA)
            scored = load_classifier(bundle).classify_posts(posts)
            versions = pa.repeat(bundle.version, len(scored))
            scores = scored.select(SCORES_SCHEMA.names).append_column("model_version", versions)
            yield scores.combine_chunks().to_pandas()

    false = functions.lit(False)
    reposts = false if is_repost is None else functions.coalesce(is_repost, false)
    column: Column = tocsin_filter(functions.coalesce(text, functions.lit("")), reposts)
    return column


def classify(posts: DataFrame, model: str | Path | None = None) -> DataFrame:
    """Score posts.

    Args:
        posts: Has `text`, and optionally `is_repost`.
        model: As for `score`.

    Returns:
        `posts` with the fields of `score` added or replaced.
    """
    scores = score("text", "is_repost" if "is_repost" in posts.columns else None, model)
    unscored = posts.drop(*_OUTPUT_SCHEMA.names)
    return unscored.withColumn("_scores", scores).select("*", "_scores.*").drop("_scores")
