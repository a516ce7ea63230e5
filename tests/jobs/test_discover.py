import pytest

from tests.support.discovery_streams import make_two_story_stream
from tests.support.warehouse_builder import WarehouseBuilder
from tocsin.cli.main import main
from tocsin.cluster.job_arguments import DiscoveryArguments
from tocsin.discovery.corpus import Corpus
from tocsin.discovery.method_registry import find_stories
from tocsin.discovery.story import sort_posts
from tocsin.jobs.discover import discover_on_executors


def test_job_stores_the_same_stories_as_the_library(spark, tmp_path):
    (home := WarehouseBuilder(tmp_path)).add_records(make_two_story_stream().rows)
    posts = sort_posts(home.warehouse.read("posts"))
    expected = []
    for method in ("ice", "compression"):
        expected += [result.story for result in find_stories(Corpus.from_table(posts), method)]
    arguments = DiscoveryArguments(home=tmp_path)
    assert discover_on_executors(spark, home.store, arguments, 10_000) == expected
    assert sorted(home.read_column("stories", "id")) == sorted(story.id for story in expected)
    assert len(expected) == 4


@pytest.mark.parametrize(
    ("command_line", "advice"),
    [
        ("", "name the files"),
        ("posts.csv --since 2024-05-01", "need --home"),
        ("posts.csv --home .", "tocsin run"),
        ("--home nowhere", "no warehouse"),
        ("--home . --since 2024-05-02 --until 2024-05-01", "earlier than --until"),
        ("--home . --follow --method ice", "its method is compression"),
    ],
)
def test_usage_error_is_reported_before_spark_starts(
    command_line, advice, tmp_path, monkeypatch, capsys
):
    WarehouseBuilder(tmp_path)
    monkeypatch.chdir(tmp_path)
    assert main(["discover", *command_line.split()]) == 2
    assert advice in capsys.readouterr().err
