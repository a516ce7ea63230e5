import pandas as pd
import pytest

from tocsin.errors import TocsinError
from tocsin.filtering.label_reader import parse_labeled_posts


@pytest.mark.parametrize(
    "labels",
    [
        ("1", "0"),
        ("1.0", "0,0"),
        (" TRUE", "False "),
        ("on-topic", "off-topic"),
        ("Outage", "other"),
    ],
)
def test_common_label_formats_are_parsed(labels):
    table = pd.DataFrame({"text": ["a", "b", "c", "d"], "label": [*labels, "", "NA"]})
    assert parse_labeled_posts(table, "outage")["related"].tolist() == [1, 0]


def test_ambiguous_labels_require_positive_labels():
    table = pd.DataFrame({"text": ["a", "b"], "label": ["1", "2"]})
    with pytest.raises(TocsinError, match="--positive"):
        parse_labeled_posts(table, "outage")
    assert parse_labeled_posts(table, "outage", positive_labels=["2"])["related"].tolist() == [0, 1]
