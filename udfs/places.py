"""The geocoder as a pandas UDF, for your own Spark code. tocsin's jobs geocode in `batch_steps`.

>>> located = posts.transform(classify).transform(locate)  # doctest: +SKIP
"""

from collections.abc import Iterator

import pandas as pd
import pyarrow as pa
from pyspark.sql import Column, DataFrame, functions
from pyspark.sql.pandas.functions import pandas_udf
from pyspark.sql.pandas.types import from_arrow_schema

from tocsin.places.post_geocoder import GEOCODER_INPUT_COLUMNS, LOCATION_SCHEMA, geocode_posts


def locate(posts: DataFrame) -> DataFrame:
    """Geocode posts.

    Args:
        posts: Has `text`, and optionally the other GEOCODER_INPUT_COLUMNS. If it has `topic`, only
            the posts with a topic are geocoded.

    Returns:
        `posts` with the columns of LOCATION_SCHEMA added or replaced.
    """
    columns = {"text", *posts.columns}
    names = [name for name in ("topic", *GEOCODER_INPUT_COLUMNS) if name in columns]
    types = {name: "double" if name in ("lat", "lon") else "string" for name in names}
    schema = pa.schema(types.items())

    @pandas_udf(from_arrow_schema(LOCATION_SCHEMA))  # type: ignore[call-overload, untyped-decorator]
    def tocsin_locate(batches: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        for batch in batches:
            located = geocode_posts(pa.Table.from_pandas(batch, schema))
            yield located.select(LOCATION_SCHEMA.names).to_pandas()

    fields = (functions.col(name).try_cast(types[name]).alias(name) for name in types)
    place: Column = tocsin_locate(functions.struct(*fields))
    posts = posts.drop(*LOCATION_SCHEMA.names)
    return posts.withColumn("_place", place).select("*", "_place.*").drop("_place")
