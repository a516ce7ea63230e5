import pyarrow as pa
import pytest

from tests.support.commands import make_bluesky_record, make_flat_post
from tocsin.pipeline import maintenance
from tocsin.warehouse import labels


def label_all_posts(home, source, origin="", **values):
    posts = home.warehouse.read("posts").select(["post_key", "created_at"]).to_pylist()
    rows = pa.Table.from_pylist([post | values | {"origin": origin} for post in posts])
    return labels.record_labels(home.store, rows, source)


def read_effective_labels(home):
    effective = labels.read_labeled_posts(home.warehouse).select([*labels.LABEL_COLUMNS, "source"])
    return [tuple(row.values()) for row in effective.to_pylist()]


@pytest.fixture
def home(home):
    home.add_records([make_flat_post(1)])
    return home


def test_analyst_label_overrides_later_labels_column_by_column(home):
    label_all_posts(home, "analyst", firsthand=False)
    label_all_posts(home, "import", firsthand=True, informative=True)
    label_all_posts(home, "report", topic="flood")
    assert read_effective_labels(home) == [("flood", True, True, False, "analyst")]


def test_unrelated_analyst_label_clears_the_values_of_a_report(home):
    label_all_posts(home, "analyst", related=False)
    label_all_posts(home, "report", topic="flood")
    assert read_effective_labels(home) == [(None, False, None, False, "analyst")]


def test_repeated_label_is_skipped_and_corrected_label_keeps_its_history(home):
    assert [label_all_posts(home, "import", related=value) for value in (False, False, True)] == [
        1,
        0,
        1,
    ]
    maintenance.compact_tables(home.store)
    assert home.read_column("labels", "related") == [True]
    assert sum(file.row_count for file in home.store.list_files(labels.LABELS)) == 2


def test_withdrawing_an_origin_keeps_the_labels_of_other_origins(home):
    label_all_posts(home, "report", "first", topic="storm")
    label_all_posts(home, "report", "second", topic="flood")
    assert read_effective_labels(home)[0][0] == "flood"
    assert labels.withdraw_labels(home.store, "report", "second") == 1
    assert read_effective_labels(home)[0][0] == "storm"
    labels.withdraw_labels(home.store, "report", "first")
    assert read_effective_labels(home) == []


def test_labeled_posts_exclude_deleted_posts(home):
    home.add_records([make_bluesky_record("gone", text="soon deleted")])
    label_all_posts(home, "import", related=True)
    home.add_records([make_bluesky_record("gone", text=None)])
    assert labels.read_labeled_posts(home.warehouse)["text"].to_pylist() == ["hello"]
