"""The short form of benchmarks/crash.py."""

import pytest

from tests.support.crash_injection import run_stream_with_crashes, run_stream_without_crashes


@pytest.mark.slow
def test_stream_killed_during_concurrent_jobs_matches_an_uninterrupted_stream(tmp_path):
    expected_tables, expected_alerts = run_stream_without_crashes(tmp_path / "baseline", 5)
    steps = ["/warehouse/events/", "/warehouse/_detector"]
    tables, alerts = run_stream_with_crashes(
        tmp_path / "crashed", 5, steps, random_kill_count=1, with_concurrent_jobs=True
    )

    assert (tmp_path / "crashed.log").read_text().count("Killed after") == 2
    assert len(expected_tables["events"]) == len(expected_alerts) == 5
    assert alerts == expected_alerts
    assert tables == expected_tables
