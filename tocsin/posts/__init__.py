"""Reads posts from every supported format.

`format_detection` selects a format's reader, which yields a `RawBatch` of unvalidated fields.
`record_validation` parses timestamps, computes keys and separates rejects, for every format.
`reader` reads files sequentially, and `input_splits` partitions them for Spark.
"""

from tocsin.posts.dataframe_reader import parse_dataframe
from tocsin.posts.input_splits import InputSplit, plan_splits, read_split
from tocsin.posts.non_post_table_reader import read_string_table
from tocsin.posts.read_options import ReadOptions
from tocsin.posts.reader import parse_json_lines, read_batches, read_posts
from tocsin.posts.schema import POSTS_SCHEMA, REJECTS_SCHEMA, SIGNALS_SCHEMA, ParsedBatch

__all__ = [
    "POSTS_SCHEMA",
    "REJECTS_SCHEMA",
    "SIGNALS_SCHEMA",
    "InputSplit",
    "ParsedBatch",
    "ReadOptions",
    "parse_dataframe",
    "parse_json_lines",
    "plan_splits",
    "read_batches",
    "read_posts",
    "read_split",
    "read_string_table",
]
