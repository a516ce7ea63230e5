"""Runs the SQL of the Zeppelin notebooks on both Hive-compatible servers."""

import json
import re
from datetime import timedelta
from importlib import resources
from uuid import uuid4

import pyarrow as pa
import pytest

from tests.support.commands import make_earthquake_posts, make_flat_post
from tests.support.servers.hive import register_tables_in_new_database
from tests.support.warehouse_builder import WarehouseBuilder
from tocsin.config.settings import TableSettings
from tocsin.demo.synthetic_posts import EARTHQUAKE_ONSET
from tocsin.warehouse import labels
from tocsin.warehouse.hiveserver_client import HiveServerClient

FORM_PATTERN = re.compile(r"\$\$\{(\w+)=.*?\}")


def read_paragraph_queries(**form_values):
    """Return the SQL of each paragraph by title, with `form_values` substituted for its forms."""
    queries = {}
    for path in resources.files("tocsin.notebooks").iterdir():
        if ".zpln" not in path.name:
            continue
        for paragraph in json.loads(path.read_text(encoding="utf-8"))["paragraphs"]:
            if sql := paragraph["text"].partition("%hive\n")[2]:
                title = paragraph["title"]
                queries[title] = FORM_PATTERN.sub(lambda match: form_values[match[1]], sql)
    return queries


@pytest.fixture(scope="module")
def populated_home(hdfs):
    builder = WarehouseBuilder(f"{hdfs.url}/notes-{uuid4().hex}")
    news_template = (
        "Magnitude 6.8 earthquake hits {}, 12 dead and buildings collapsed, officials say"
    )
    created_at = str(EARTHQUAKE_ONSET + timedelta(minutes=2))
    reports = [
        make_flat_post(town, created_at, text=news_template.format(town))
        for town in ("San Francisco", "Tokyo")
    ]
    napa_posts = [post | {"lat": 38.3, "lon": -122.3} for post in make_earthquake_posts(1)]
    (event,) = builder.add_and_detect([*napa_posts, *reports, make_flat_post("bad", "no time")])
    builder.warehouse.journal.set_event_field(event.id, "review", "confirmed")
    keys = builder.warehouse.read_first_posts(event).select(["post_key", "created_at"])
    label_rows = keys.append_column("firsthand", pa.repeat(True, len(keys)))
    labels.record_labels(builder.store, label_rows, "import")
    return builder


@pytest.mark.parametrize("server_fixture", ["spark_thrift", "hive"])
def test_every_notebook_paragraph_returns_the_expected_rows(
    populated_home, server_fixture, request
):
    server = request.getfixturevalue(server_fixture)
    warehouse = populated_home.warehouse
    (event,) = warehouse.events()
    database = register_tables_in_new_database(populated_home.home_path, server)
    queries = read_paragraph_queries(days="20000", event=event.id)
    with HiveServerClient(TableSettings(server=server.url, database=database)) as hive:
        results = {
            title: hive.run_read_only_query(sql).to_pydict() for title, sql in queries.items()
        }
    assert [title for title, columns in results.items() if not all(columns.values())] == []
    assert results["Latest events"]["alerted_at"] == [event.alerted_at]
    assert results["Volume and outages"]["posts"] == [len(warehouse.read("posts"))]
    assert results["The posts that raised it"]["created_at"] == [
        post.created_at for post in event.first_posts
    ]
    assert set(results["First-hand posts by hour"]["utc_hour"]) == {
        "2024-03-01 12:00",
        "2024-03-01 13:00",
    }
    minutes = results["Count against forecast"]["utc_minute"]
    assert minutes[0] <= event.started_at <= minutes[-1] <= event.last_post_at + timedelta(hours=1)
    informative = " ".join(results["The most informative posts"]["post"])
    assert ("San Francisco" in informative, "Tokyo" in informative) == (True, False)
    # Zeppelin renders a cell that starts with %html, so no cell may start with untrusted text.
    assert {post[0] for columns in results.values() for post in columns.get("post", [])} == {'"'}
    assert results["Alerts by model version"]["confirmed"] == [1]
    assert results["Agreement with labels"]["labelled"] == [len(event.first_posts)]
