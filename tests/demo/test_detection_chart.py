import pytest
from matplotlib.colors import to_rgb
from matplotlib.image import imread

from tests.support.scored_posts import (
    make_burst_times,
    make_firsthand_posts,
    make_scored_table,
    make_unrelated_posts,
)
from tocsin.demo.detection_chart import BLUE, save_detection_chart
from tocsin.detection.event_detector import detect_events
from tocsin.timestamps import SECONDS_PER_HOUR


@pytest.mark.parametrize(
    "timestamps", [[], make_burst_times(SECONDS_PER_HOUR)], ids=["no posts", "one event"]
)
def test_chart_draws_count_bars(tmp_path, timestamps):
    result = detect_events(
        make_scored_table(make_unrelated_posts([0]) + make_firsthand_posts(timestamps))
    )
    save_detection_chart(result.scores, result.events, tmp_path / "chart.png")
    blue_mask = (abs(imread(tmp_path / "chart.png")[..., :3] - to_rgb(BLUE)) < 0.01).all(axis=-1)
    assert (blue_mask.mean() > 0.02) == bool(len(timestamps))
