import shutil
from unittest.mock import Mock

from tests.support.clock import set_clock
from tests.support.official_reports import make_earthquake_event
from tocsin.pipeline import maintenance
from tocsin.timestamps import MICROS_PER_DAY, get_current_micros
from tocsin.warehouse import Warehouse, data_files


def test_reader_drops_cached_events_after_the_home_is_rebuilt(home):
    for post_count in (20, 30):
        home.warehouse.journal.record_announced_events(
            [make_earthquake_event(posts=post_count), make_earthquake_event(id="far", lat=0, lon=0)]
        )
    assert len(home.warehouse.events()) == 2
    shutil.rmtree(home.home_path)
    rebuilt = Warehouse.open(home.home_path, create=True).journal.record_announced_events(
        [make_earthquake_event(posts=11)]
    )
    assert home.warehouse.events() == rebuilt


def test_reader_reloads_only_the_compacted_day(home, monkeypatch):
    event_log = home.warehouse.journal
    event_log.record_announced_events([make_earthquake_event(id="far", lat=0, lon=0)])
    tomorrow = get_current_micros() + MICROS_PER_DAY
    set_clock(monkeypatch, tomorrow)
    for post_count in (20, 30):
        event_log.record_announced_events([make_earthquake_event(posts=post_count)])
    expected = event_log.list_events()
    assert maintenance.compact_tables(home.store) == 2
    read_files = Mock(wraps=data_files.read_files)
    monkeypatch.setattr(data_files, "read_files", read_files)
    assert event_log.list_events() == expected
    assert [file.row_count for call in read_files.call_args_list for file in call.args[2]] == [2]
