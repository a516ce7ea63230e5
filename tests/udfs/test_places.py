import pytest

from tocsin.udfs.places import locate


@pytest.mark.slow
def test_locate_keeps_other_columns_and_geocodes_the_posts_with_a_topic(spark):
    rows = [
        (1, "Fire in Lisbon", "wildfire", None, None),
        (2, "Lunch in Lisbon", None, None, None),
        (3, None, "flood", "1.5", "2.5"),
        (4, "wet", "flood", "n/a", ""),
    ]
    posts = spark.createDataFrame(rows, "n int, text string, topic string, lat string, lon string")
    located = posts.transform(locate).transform(locate).collect()
    assert [(row.n, row.place_name, row.placed_by) for row in located] == [
        (1, "Lisbon", "text"),
        (2, None, None),
        (3, None, "coordinates"),
        (4, None, None),
    ]
