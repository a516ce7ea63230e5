import subprocess
import sys

import pytest

from tests.support.discovery_streams import make_two_story_stream
from tests.support.fake_servers import wait_until
from tests.support.official_reports import FakeFeedServer, make_earthquake_event, make_usgs_feature
from tests.support.warehouse_builder import WarehouseBuilder
from tocsin.cluster.job_arguments import StreamArguments
from tocsin.config.settings import load_settings
from tocsin.jobs.process_supervisor import ProcessSupervisor
from tocsin.posts import ReadOptions
from tocsin.warehouse import Warehouse

pytestmark = pytest.mark.slow


def create_supervisor(home):
    arguments = StreamArguments(home=home, read_options=ReadOptions())
    return ProcessSupervisor(arguments, load_settings(home=home))


def poll_until(supervisor, condition):
    wait_until(lambda: supervisor.poll_and_restart() or condition(), 300)


def test_corroboration_repeats_until_a_feed_confirms_the_event(tmp_path):
    warehouse = Warehouse.open(tmp_path, create=True)
    warehouse.journal.record_announced_events([make_earthquake_event()])
    with FakeFeedServer() as feeds:
        settings = f'[corroboration]\nfeeds = ["{feeds.fdsn_url}"]\nseconds = 0.1\n'
        (tmp_path / "tocsin.toml").write_text(f"{settings}[discovery]\nlive = false")
        with create_supervisor(tmp_path) as supervisor:
            poll_until(supervisor, lambda: len(feeds.requests) >= 2)
            assert warehouse.events()[0].corroboration == "unconfirmed"
            feeds.earthquake_features = [make_usgs_feature()]
            poll_until(supervisor, lambda: warehouse.events()[0].report_id == "usgs:a")


def test_live_discovery_stores_the_stories_of_new_posts(tmp_path):
    home = WarehouseBuilder(tmp_path)
    rows = sorted(make_two_story_stream().rows, key=lambda row: row["created_at"])
    (tmp_path / "tocsin.toml").write_text("[discovery]\nseconds = 0.1")
    home.add_records(rows[:1600])
    with create_supervisor(tmp_path) as supervisor:
        poll_until(supervisor, lambda: home.read_column("stories", "id"))
    assert home.read_column("stories", "method") == ["compression"]


def test_live_discovery_exits_if_its_parent_has_already_exited(tmp_path):
    Warehouse.open(tmp_path, create=True)
    with subprocess.Popen(["true"]) as stream:
        argv = ["discover", "--follow", f"--parent={stream.pid}", f"--home={tmp_path}"]
    assert subprocess.run([sys.executable, "-m", "tocsin", *argv], timeout=300).returncode == 0
