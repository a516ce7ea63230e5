import pytest

from tocsin.evaluation import corroboration_benchmark

pytestmark = pytest.mark.slow


def test_the_m5_catalogue_confirms_the_three_main_shocks_and_none_once_shifted(data):
    table = corroboration_benchmark.match_queries_to_catalog(
        data, list(corroboration_benchmark.build_onset_queries(data))
    )
    assert len(table) == 12
    assert {f"{r['onset']:%Y-%m-%d %H:%M}": r["id"] for r in table.to_pylist() if r["id"]} == {
        "2016-06-10 03:25": "usgs:us200063cy",
        "2016-08-04 14:16": "usgs:us10006a1d",
        "2014-08-24 10:21": "usgs:nc72282711",
    }
    for shift in ("hour_later", "hour_earlier", "east_30", "west_30"):
        assert not any(table[shift].to_pylist())


def test_under_one_random_alert_in_a_hundred_is_confirmed(data):
    for row in corroboration_benchmark.count_chance_confirmations(data).to_pylist():
        assert 0 < row["confirmed"] < row["alerts"] / 100
