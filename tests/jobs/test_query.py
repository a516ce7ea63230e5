import pytest
from msgspec.structs import replace

from tests.support.commands import make_bluesky_record, make_earthquake_phases, write_jsonl
from tests.support.discovery_streams import make_two_story_stream
from tests.support.official_reports import make_geojson_feed, make_usgs_feature
from tocsin.cli.main import main
from tocsin.config.settings import DetectionSettings, TableSettings
from tocsin.discovery.compression_method import discover_stories
from tocsin.errors import UsageError
from tocsin.jobs.batch import ingest_and_detect
from tocsin.jobs.hive_sync import sync_catalog
from tocsin.jobs.query import run_read_only_query
from tocsin.model_bundle import load_model
from tocsin.pipeline import maintenance, story_table
from tocsin.posts import plan_splits
from tocsin.timestamps import ALL_TIME
from tocsin.warehouse import Warehouse, event_notes
from tocsin.warehouse.table_definitions import TABLES


@pytest.fixture(scope="module")
def warehouse(spark, tmp_path_factory):
    """Two runs, so that counts, scores and the event have been revised."""
    directory = tmp_path_factory.mktemp("an analyst's 100% home")
    warehouse = Warehouse.open(directory / "home", create=True)
    before, onset, after = make_earthquake_phases()
    extras = [make_bluesky_record("a"), make_bluesky_record("b"), {"text": "no time"}]
    deletion = make_bluesky_record("a", text=None)
    for records in ([*extras, *before, *onset], [*extras, deletion, *after]):
        splits = plan_splits(write_jsonl(directory / "posts", records))
        ingest_and_detect(spark, warehouse, splits, load_model(), DetectionSettings())
    (directory / "labels.csv").write_text(f"id,related\n{onset[0]['id']},yes\n")
    (directory / "quakes").write_text(make_geojson_feed(make_usgs_feature()))
    for command, file in (("label", "labels.csv"), ("corroborate", "quakes")):
        assert main([command, str(directory / file), "--home", str(directory / "home")]) == 0
    event_notes.add_note(warehouse.store, warehouse.events()[0].id, "ana", "Called the county.")
    corpus = make_two_story_stream().to_corpus()
    first, second = (result.story for result in discover_stories(corpus))
    for stories in ([first, second], [replace(second, posts=99)]):  # One revised, one withdrawn.
        story_table.replace_stories(warehouse.store, first.method, ALL_TIME, stories)
    return warehouse


def test_partitions_are_registered_in_the_session_metastore(spark, warehouse):
    sync_catalog(spark, warehouse.store, TableSettings())
    assert spark.sql("SHOW PARTITIONS tocsin.stored_posts").first()[0] == "day=2024-03-01"
    assert spark.catalog.getTable("tocsin.stored_posts").tableType == "EXTERNAL"


@pytest.mark.parametrize("name", TABLES)
def test_hive_and_the_library_read_the_same_rows(spark, warehouse, name):
    expected = warehouse.read(name)
    rows = run_read_only_query(spark, warehouse, f"SELECT * FROM {name}")
    actual = rows.select(expected.column_names).cast(expected.schema)
    assert sorted(map(str, actual.to_pylist())) == sorted(map(str, expected.to_pylist()))
    assert len(rows) or name == "heartbeats"


def test_view_query_registers_the_tables_that_it_reads(spark, warehouse):
    (event,) = warehouse.events()
    rows = run_read_only_query(spark, warehouse, "SELECT text FROM event_posts")
    assert sorted(rows["text"].to_pylist()) == sorted(warehouse.quotes(event))


def test_query_after_compaction_reads_the_new_files(spark, warehouse):
    statement = "WITH own AS (SELECT * FROM tocsin.posts) SELECT count(*) FROM own"
    before = run_read_only_query(spark, warehouse, statement)
    assert maintenance.compact_tables(warehouse.store)
    assert run_read_only_query(spark, warehouse, statement) == before


@pytest.mark.parametrize(
    "statement",
    [
        "DROP TABLE stored_posts",
        "INSERT OVERWRITE TABLE deletions SELECT * FROM deletions",
        "WITH none AS (SELECT * FROM journal LIMIT 0) INSERT OVERWRITE journal SELECT * FROM none",
        "EXECUTE IMMEDIATE 'DROP TABLE stored_posts'",
        "BEGIN DROP TABLE stored_posts; END",
    ],
)
def test_write_statement_is_rejected(spark, warehouse, statement):
    with pytest.raises(UsageError, match="only reads"):
        run_read_only_query(spark, warehouse, statement)


def test_tables_can_be_listed_and_described(spark, warehouse):
    tables = run_read_only_query(spark, warehouse, "SHOW TABLES")
    assert set(TABLES) < set(tables["tableName"].to_pylist())
    columns = run_read_only_query(spark, warehouse, "DESCRIBE posts")
    assert "The whole text" in columns["comment"].to_pylist()


def test_unknown_column_error_has_the_suggestion_and_no_stack_trace(spark, warehouse):
    with pytest.raises(UsageError, match=r"`txet`.*Did you mean.*`text`") as error_info:
        run_read_only_query(spark, warehouse, "SELECT txet FROM posts")
    assert "\n" not in str(error_info.value)


def test_metastore_of_another_home_is_rejected(spark, warehouse, tmp_path):
    with pytest.raises(UsageError, match="another home"):
        run_read_only_query(spark, Warehouse.open(tmp_path, create=True), "SELECT * FROM events")
