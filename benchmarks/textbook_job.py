"""The conventional Spark job that `pipeline.py` submits as its baseline.

It parses with `read.json`, scores with the paper's 500-dimension CNN (Keras in a pandas UDF,
bucketed by length), and writes the posts and their counts as partitioned Parquet. It does no
deduplication and no event detection.
"""

import sys
from collections.abc import Iterator

import pandas as pd
import pyarrow as pa
from pyspark.sql import SparkSession, functions

from tocsin.filtering.classifier_loader import load_classifier

SCORES_SCHEMA = "topic int, related float, informative float, firsthand float"


def score_batches(batches: Iterator[pd.Series]) -> Iterator[pd.DataFrame]:
    from tocsin.filtering.cnn_weights import HEADS, logits_to_probabilities
    from tocsin.filtering.training import keras_cnn
    from tocsin.model_bundle import load_model

    # This is tocsin's tokenizer, which is many times faster than a conventional one.
    vocabulary = load_classifier(load_model()).cnns[0].vocabulary
    # An attribute of an imported module persists across the tasks of a Python worker.
    if not hasattr(keras_cnn, "cached_network"):
        keras_cnn.cached_network = keras_cnn.build_paper_network(len(vocabulary))
    for texts in batches:
        tokens = vocabulary.tokenize(pa.array(texts, pa.string()))
        logits = keras_cnn.predict_logits(keras_cnn.cached_network, tokens)
        topics = {"topic": logits[:, len(HEADS) :].argmax(axis=1).astype("int32")}
        yield pd.DataFrame(topics | dict(zip(HEADS, logits_to_probabilities(logits), strict=True)))


def main(path, home):
    spark = SparkSession.builder.config("spark.sql.shuffle.partitions", 2).getOrCreate()
    posts = spark.read.json(
        path, "id string, created_at timestamp, author string, lang string, text string"
    )
    scored = posts.withColumn("scores", functions.pandas_udf(score_batches, SCORES_SCHEMA)("text"))
    day = functions.to_date("created_at").alias("day")
    scored.select(*posts.columns, "scores.*", day).write.partitionBy("day").parquet(f"{home}/posts")
    minute = functions.date_trunc("minute", "created_at").alias("minute")
    counts = spark.read.parquet(f"{home}/posts").groupBy("day", "topic", minute).count()
    counts.write.partitionBy("day").parquet(f"{home}/counts")
    spark.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
