"""Tests the dashboard on an HDFS home."""

from tests.support.commands import make_flat_post
from tests.support.dashboard_server import run_dashboard_thread
from tests.support.official_reports import make_earthquake_event
from tests.support.warehouse_builder import WarehouseBuilder
from tocsin.pipeline import maintenance
from tocsin.warehouse import labels


def test_dashboard_reads_and_writes_an_hdfs_home(home):
    builder = WarehouseBuilder(home)
    builder.add_records(
        [
            make_flat_post(1, text="Earthquake! My whole house is shaking"),
            make_flat_post(2, text="a quiet house"),
        ]
    )
    with run_dashboard_thread(home) as api:
        builder.add_records([make_flat_post(3, text="lunch in the house")])
        builder.warehouse.journal.record_announced_events([make_earthquake_event()])
        assert [event["id"] for event in api.get("now")["events"]] == ["e"]
        assert maintenance.compact_tables(builder.store)
        assert api.get("explore", q="house", scope="all")["total"] == 3
        (post,) = api.fetch_all_posts()
        api.post("labels", post_key=post["post_key"], created_at=post["created_at"], related=False)
        api.post("events/e/notes", text="A lorry.")
        api.post("events/e/review", verdict="dismissed")
        detail = api.get("events/e")
    assert (detail["event"]["review"], detail["notes"][0]["text"]) == ("dismissed", "A lorry.")
    assert labels.read_labeled_posts(builder.warehouse)["related"].to_pylist() == [False]
