"""A lower bound for the batch job's time: Spark only parses flat posts and writes Parquet."""

import sys

from pyspark.sql import SparkSession, functions

if __name__ == "__main__":
    path, home = sys.argv[1:]
    spark = SparkSession.builder.getOrCreate()
    posts = spark.read.json(
        path, "id string, created_at timestamp, author string, lang string, text string"
    )
    dated = posts.withColumn("day", functions.to_date("created_at"))
    dated.write.partitionBy("day").parquet(f"{home}/posts")
    spark.stop()
