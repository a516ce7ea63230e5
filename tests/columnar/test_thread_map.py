import time
from threading import Event

import pyarrow as pa
import pytest

from tocsin.columnar.thread_map import map_in_threads, map_to_list


@pytest.fixture(autouse=True)
def _fake_four_cores(monkeypatch):
    monkeypatch.setattr(pa, "cpu_count", lambda: 4)


def test_results_stay_ordered_when_a_later_task_finishes_first():
    second_done = Event()

    def wait_if_first(number):
        assert number or second_done.wait(60)
        second_done.set()
        return number

    assert list(map_in_threads(wait_if_first, range(20))) == list(range(20))


@pytest.mark.parametrize("thread_count", [0, 1, 4])
@pytest.mark.parametrize("failing", ["source", "task"])
def test_results_before_a_failure_are_yielded(thread_count, failing):
    def invert_number(number):
        return 1 / number

    numbers, results = [4, 2, 0, 1], []
    arguments = (
        (float, map(invert_number, numbers)) if failing == "source" else (invert_number, numbers)
    )
    with pytest.raises(ZeroDivisionError):
        results.extend(map_in_threads(*arguments, thread_count))
    assert results == [0.25, 0.5]


@pytest.mark.parametrize("thread_count", [0, 1, 3])
def test_prefetch_is_limited_to_the_thread_count(thread_count):
    source = iter(range(100))
    assert next(map_in_threads(str, source, thread_count)) == "0"
    assert next(source) == thread_count + 1


def test_map_to_list_cancels_queued_tasks_after_a_failure():
    finished = []

    def fail_if_first(number):
        if number == 0:
            raise OSError("disk full")
        time.sleep(0.02)
        finished.append(number)

    with pytest.raises(OSError, match="disk full"):
        map_to_list(fail_if_first, range(1000))
    assert len(finished) < 500
