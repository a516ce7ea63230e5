"""Tests the export to PostgreSQL and MySQL, with the Spark and Sqoop engines."""

import json
import os
import signal
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from tests.support.commands import TOCSIN_COMMAND, make_earthquake_posts, make_flat_post, run_tocsin
from tests.support.fake_servers import wait_until
from tests.support.servers.airflow import run_dag
from tests.support.servers.mysql import MysqlServer
from tests.support.warehouse_builder import WarehouseBuilder
from tocsin.config.settings import load_settings
from tocsin.export.exporter import export_tables
from tocsin.export.sql_dialects import DIALECTS
from tocsin.export.tables import EXPORTED_COUNTS, EXPORTED_EVENTS
from tocsin.posts.schema import TIMESTAMP_TYPE

PLACE_WITH_ESCAPES = 'São "Paulo", \\N\tNULL\r\n🌋\'; --'


@pytest.fixture
def postgresql(postgres):
    """The `postgres` server, with all tables dropped before and after the test."""
    reset_statement = "DROP SCHEMA public CASCADE; CREATE SCHEMA public"
    postgres.run_sql(reset_statement)
    yield postgres
    postgres.run_sql(reset_statement)


@pytest.fixture
def mysql(tmp_path_factory):
    with MysqlServer(tmp_path_factory.mktemp("mysql")) as server:
        yield server


def read_exported_rows(database, table):
    """Return the rows of `table` in `database` as dicts, with timezone-aware timestamps."""
    if isinstance(database, MysqlServer):
        pairs = ", ".join(f"'{name}', `{name}`" for name in table.schema.names)
        lines = database.run_sql(f"SELECT JSON_OBJECT({pairs}) FROM {table.name}")
    else:
        lines = database.run_sql(f"SELECT row_to_json(t) FROM {table.name} t")
    rows = list(map(json.loads, lines.splitlines()))
    timestamp_columns = [field.name for field in table.schema if field.type == TIMESTAMP_TYPE]
    for row in rows:
        for name in filter(row.get, timestamp_columns):
            timestamp = datetime.fromisoformat(row[name])
            row[name] = timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)
    return rows


def assert_tables_match(database, warehouse):
    for table in (EXPORTED_EVENTS, EXPORTED_COUNTS):
        expected = warehouse.read(table.source.name)
        columns = [name for name in table.schema.names if name in expected.column_names]
        actual = [
            {name: row[name] for name in columns} for row in read_exported_rows(database, table)
        ]
        assert len(actual) == len(expected) > 0
        assert [row for row in expected.select(columns).to_pylist() if row not in actual] == []


@pytest.mark.parametrize(("dialect", "on_hdfs"), [("postgresql", True), ("mysql", False)])
def test_database_matches_the_warehouse_after_a_spark_and_then_a_sqoop_export(
    dialect, on_hdfs, home, sqoop, request, tmp_path, monkeypatch
):
    database = request.getfixturevalue(dialect)
    builder = WarehouseBuilder(home if on_hdfs else tmp_path / "home")
    monkeypatch.setenv("TOCSIN_EXPORT_PASSWORD", database.password)
    monkeypatch.setenv("TZ", "Asia/Kathmandu")
    journal = builder.warehouse.journal
    first, second = builder.add_and_detect(make_earthquake_posts(2))
    started_at = first.started_at + timedelta(microseconds=1)
    edge_case = replace(
        first, place=PLACE_WITH_ESCAPES, lat=-23.55, model_version="", started_at=started_at
    )
    journal.reconcile_backfill([edge_case], journal.read_latest_revisions(), ())
    config = tmp_path / "export.toml"
    config.write_text(database.export_settings_toml)
    run_tocsin("export", "--home", builder.home_path, "--config", config)
    assert_tables_match(database, builder.warehouse)
    places = {row["place"] for row in read_exported_rows(database, EXPORTED_EVENTS)}
    assert places == {PLACE_WITH_ESCAPES, None}

    journal.set_event_field(first.id, "review", "confirmed")
    journal.reconcile_backfill([], journal.read_latest_revisions(), [second.id])
    builder.add_records([make_flat_post(index, "2020-01-01T00:00:00Z") for index in range(3)])
    config.write_text(f'{database.export_settings_toml}engine = "sqoop"')
    run_dag("export", builder.home_path, None, config=config)
    assert_tables_match(database, builder.warehouse)
    (event,) = read_exported_rows(database, EXPORTED_EVENTS)
    assert (event["review"], event["place"]) == ("confirmed", PLACE_WITH_ESCAPES)


class FaultyExportEngine:
    """An ExportEngine that loads every row twice, and raises while it loads `failing_table`."""

    def __init__(self, postgres, failing_table=None):
        self.run_sql = postgres.run_sql
        self.failing_table = failing_table

    def execute_statements(self, statements):
        self.run_sql("; ".join(statements))

    def load_rows(self, table, rows):
        for start in range(0, len(rows), 200):
            values = [str(tuple(row.values())) for row in rows[start : start + 200].to_pylist()]
            statement = f"INSERT INTO {table} VALUES {', '.join(values * 2)}"
            self.run_sql(statement.replace("None", "NULL"))
            if table == self.failing_table:
                raise InterruptedError


@pytest.fixture
def builder(postgresql, tmp_path):
    builder = WarehouseBuilder(tmp_path)
    builder.add_and_detect(make_earthquake_posts(1))
    (tmp_path / "tocsin.toml").write_text(postgresql.export_settings_toml)
    return builder


def test_interrupted_export_commits_nothing_and_reruns_add_no_duplicates(builder, postgres):
    target = load_settings(home=builder.home_path).export
    failing_engine = FaultyExportEngine(postgres, failing_table="tocsin_counts_staging")
    with pytest.raises(InterruptedError):
        export_tables(builder.warehouse, target, failing_engine)
    assert postgres.run_sql("SELECT count(*) FROM tocsin_events") == "0"
    for _ in range(2):
        export_tables(builder.warehouse, target, FaultyExportEngine(postgres))
        assert_tables_match(postgres, builder.warehouse)
    assert "staging" not in postgres.run_sql("SELECT tablename FROM pg_tables")


def test_export_killed_during_the_merge_commits_nothing_and_a_rerun_completes(
    builder, postgres, monkeypatch
):
    monkeypatch.setenv("TOCSIN_EXPORT_PASSWORD", postgres.password)
    postgres.run_sql("; ".join(DIALECTS["postgresql"].build_create_statements(EXPORTED_COUNTS)))
    postgres.run_sql(
        "CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql"
        " AS 'BEGIN PERFORM pg_sleep(600); RETURN NULL; END';"
        "CREATE TRIGGER stall AFTER INSERT ON tocsin_counts EXECUTE FUNCTION stall()"
    )
    from_sleeping = "FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    command = [*TOCSIN_COMMAND, "export", "--home", builder.home_path]
    process = subprocess.Popen(command, start_new_session=True)
    try:
        wait_until(
            lambda: postgres.run_sql(f"SELECT pid {from_sleeping}") or process.poll() is not None,
            300,
        )
    finally:
        os.killpg(process.pid, signal.SIGKILL)
    assert process.wait() == -signal.SIGKILL
    postgres.run_sql(f"SELECT pg_cancel_backend(pid) {from_sleeping}")
    postgres.run_sql("DROP TRIGGER stall ON tocsin_counts")
    for table in ("tocsin_events", "tocsin_counts"):
        assert postgres.run_sql(f"SELECT count(*) FROM {table}") == "0"
    run_tocsin("export", "--home", builder.home_path)
    assert_tables_match(postgres, builder.warehouse)


def test_sqoop_arguments_omit_the_password_and_its_login_failure_is_reported(
    builder, sqoop, tmp_path, monkeypatch
):
    spy = tmp_path / "spy" / "sqoop"
    spy.parent.mkdir()
    spy.write_text(f'#!/bin/sh\necho "$@" >> {spy}.log\nexec {sqoop} "$@"\n')
    spy.chmod(0o755)
    monkeypatch.setenv("PATH", str(spy.parent), prepend=os.pathsep)
    monkeypatch.setenv("TOCSIN_EXPORT_PASSWORD", "a-stale-secret")
    arguments = ("export", "--home", builder.home_path, "--engine", "sqoop")
    stderr = run_tocsin(*arguments, expected_status=1).stderr
    assert "password authentication failed" in stderr
    assert "a-stale-secret" not in stderr + spy.with_suffix(".log").read_text()
