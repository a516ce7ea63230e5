"""Tests the tables on HiveServer2 and on Spark's Thrift server, both in a non-UTC time zone."""

import json
from datetime import UTC, datetime
from types import SimpleNamespace
from uuid import uuid4

import pytest

from tests.support.commands import (
    make_bluesky_record,
    make_earthquake_posts,
    run_tocsin,
    write_jsonl,
)
from tests.support.servers.hive import register_tables_in_new_database
from tocsin import sql
from tocsin.config.settings import TableSettings
from tocsin.errors import TocsinError, UsageError
from tocsin.warehouse import Warehouse, hive_catalog
from tocsin.warehouse.hive_catalog import HiveCatalog
from tocsin.warehouse.hiveserver_client import HiveServerClient
from tocsin.warehouse.table_definitions import TABLES

TEXT_WITH_ESCAPES = "two\nlines, a 🌋 and a 'quote'\t\\N"


@pytest.fixture(scope="module")
def hive_home(hdfs, hive, tmp_path_factory):
    """An HDFS home, registered in one database by the batch job and in another by HiveServer2."""
    directory = tmp_path_factory.mktemp("hive-home")
    name = f"tocsin_{uuid4().hex[:8]}"
    edge_cases = [
        make_bluesky_record("a"),
        make_bluesky_record("b", text=TEXT_WITH_ESCAPES),
        make_bluesky_record("a", text=None),
        {"text": "no time"},
    ]
    posts = write_jsonl(directory / "posts", [*edge_cases, *make_earthquake_posts(1)])
    config = directory / "tocsin.toml"
    config.write_text(f'[tables]\nmetastore = "{hive.metastore_uri}"\ndatabase = "{name}"')
    home = f"{hdfs.url}/{name}"
    run_tocsin("run", posts, "--home", home, "--config", config)
    databases = {"spark": name, "hive": register_tables_in_new_database(home, hive)}
    return SimpleNamespace(home=home, warehouse=Warehouse.open(home), databases=databases)


@pytest.fixture(params=["hive", "spark_thrift"])
def server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def run_query(server, hive_home):
    return lambda statement: sql(statement, server=server.url, database=hive_home.databases["hive"])


def format_sorted_rows(table):
    return sorted(map(str, table.to_pylist()))


@pytest.mark.parametrize("name", TABLES)
def test_each_server_reads_the_stored_rows_and_timestamps(run_query, hive_home, name):
    expected = hive_home.warehouse.read(name)
    scalar_columns = [field.name for field in expected.schema if not field.type.num_fields]
    expected = expected.select(scalar_columns)
    columns = ", ".join(f"`{column}`" for column in expected.column_names)
    actual = run_query(f"SELECT {columns} FROM {name}").cast(expected.schema)
    assert format_sorted_rows(actual) == format_sorted_rows(expected)
    assert len(expected) or name not in ("posts", "deletions", "counts", "scores", "events")


def test_analyst_views_match_the_python_api(run_query, hive_home):
    (event,) = hive_home.warehouse.events()
    texts = run_query("SELECT text FROM event_posts")["text"].to_pylist()
    assert sorted(texts) == sorted(hive_home.warehouse.quotes(event))
    counts = hive_home.warehouse.read("counts").to_pylist()
    expected_count = sum(
        row["posts"] for row in counts if f"{row['minute']:%F %H}" == f"{event.alerted_at:%F %H}"
    )
    where = f"`day` = '{event.alerted_at:%F}' AND `hour` = {event.alerted_at.hour}"
    result = run_query(f"SELECT sum(posts) AS n FROM hourly_counts WHERE {where}")
    assert result["n"][0].as_py() == expected_count


def test_current_timestamp_is_returned_in_utc(run_query):
    now = run_query("SELECT current_timestamp() AS now")["now"][0].as_py()
    assert abs((now - datetime.now(UTC)).total_seconds()) < 1800


def test_views_registered_by_spark_work_on_each_server(server, hive_home):
    database = hive_home.databases["spark"]
    result = sql("SELECT id, alerted_at FROM events", server=server.url, database=database)
    assert result.to_pylist() == [
        {"id": event.id, "alerted_at": event.alerted_at} for event in hive_home.warehouse.events()
    ]


def test_columns_have_comments(run_query):
    assert "The whole text" in run_query("DESCRIBE stored_posts")["comment"].to_pylist()


def test_invalid_query_raises_a_one_line_usage_error(run_query):
    with pytest.raises(UsageError, match="txet") as error_info:
        run_query("SELECT txet FROM stored_posts")
    assert "\n" not in str(error_info.value)


def test_sql_command_needs_no_home_and_rejects_the_tables_of_another_home(
    hive, hive_home, home, tmp_path
):
    tables = f'[tables]\nserver = "{hive.url}"\ndatabase = "{hive_home.databases["hive"]}"'
    (tmp_path / "tocsin.toml").write_text(tables)
    query = "SELECT text FROM stored_posts WHERE text LIKE 'two%' -- insert"
    assert json.loads(run_tocsin("sql", query, cwd=tmp_path).stdout) == {"text": TEXT_WITH_ESCAPES}
    Warehouse.open(home, create=True)
    process = run_tocsin("sql", query, "--home", home, cwd=tmp_path, expected_status=2)
    assert "another home" in process.stderr


@pytest.mark.parametrize(
    "statement",
    [
        "/* select */ DROP TABLE journal",
        "WITH none AS (SELECT '--' FROM journal) INSERT OVERWRITE TABLE journal SELECT * FROM none",
        "",
    ],
)
def test_write_statement_is_rejected(hive, statement):
    with pytest.raises(UsageError, match="only reads"):
        sql(statement, server=hive.url)


def test_doctor_reaches_the_metastore_and_reads_the_schema_version(hive, hive_home, tmp_path):
    tables = f'metastore = "{hive.metastore_uri}"\nserver = "{hive.url}"'
    database = hive_home.databases["spark"]
    (tmp_path / "tocsin.toml").write_text(f'[tables]\n{tables}\ndatabase = "{database}"')
    output = run_tocsin("doctor", "--home", hive_home.home, cwd=tmp_path).stdout
    assert f"{hive.metastore_uri} answers" in output
    assert f"{database} is at version {max(hive_catalog.MIGRATIONS)}" in output


def test_database_is_migrated_once_and_a_newer_schema_is_rejected(hive, home, monkeypatch):
    store = Warehouse.open(home, create=True).store
    database = f"tocsin_{uuid4().hex[:8]}"
    with HiveServerClient(TableSettings(server=hive.url)) as server:

        def register_heartbeats():
            catalog = HiveCatalog(server.execute, store, database)
            catalog.register_tables([TABLES["heartbeats"]])
            return catalog.read_schema_version(), server.execute("SHOW PARTITIONS heartbeats")

        version = max(hive_catalog.MIGRATIONS)
        store.storage.make_directory("warehouse/heartbeats/day=2024-01-01")
        assert register_heartbeats() == (version, [("day=2024-01-01",)])
        store.storage.remove_path("warehouse/heartbeats/day=2024-01-01")
        with monkeypatch.context() as patch:
            migration = "ALTER TABLE heartbeats ADD COLUMNS (extra STRING);\n"
            patch.setitem(hive_catalog.MIGRATIONS, version + 1, migration)
            assert register_heartbeats() == register_heartbeats() == (version + 1, [])
        assert "extra" in str(server.execute("DESCRIBE heartbeats"))
        with pytest.raises(TocsinError, match="a newer tocsin"):
            register_heartbeats()
