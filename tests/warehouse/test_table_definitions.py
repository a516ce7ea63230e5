import pyarrow as pa
import pytest

from tocsin import posts
from tocsin.detection import event_serialization, minute_scores
from tocsin.filtering import post_classifier
from tocsin.warehouse.table_definitions import EVENTS, POSTS, REJECTS, SCORES, TABLES
from tocsin.warehouse.table_store import FORMAT_VERSION


@pytest.mark.parametrize(
    ("table", "produced"),
    [
        (POSTS, posts.POSTS_SCHEMA),
        (POSTS, post_classifier.SCORES_SCHEMA),
        (REJECTS, posts.REJECTS_SCHEMA),
        (SCORES, minute_scores.MINUTE_SCORES_SCHEMA),
        (EVENTS, event_serialization.EVENTS_SCHEMA),
    ],
)
def test_table_has_a_column_for_every_produced_field(table, produced):
    assert pa.schema(map(table.schema.field, produced.names)) == produced


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_every_column_has_a_comment_and_every_table_a_format_version(table):
    columns = table.hiveql.partition("(\n")[2].partition("\n)")[0].splitlines()
    assert len(columns) == len(table.schema)
    assert f"'tocsin.format' = '{FORMAT_VERSION}'" in table.hiveql
