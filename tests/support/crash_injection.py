"""Runs a stream with and without injected crashes, so that the two homes can be compared."""

import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from random import Random
from threading import Event

from tests.support.commands import (
    StreamProcess,
    make_earthquake_phases,
    make_earthquake_posts,
    read_comparable_tables,
    run_tocsin,
    write_jsonl,
)
from tests.support.fake_servers import FakeHttpServer, wait_until
from tocsin.warehouse import Warehouse

_KILL_SWITCH_DIRECTORY = Path(__file__).with_name("kill_switch")


def run_stream_without_crashes(home, count):
    """Return the contents of a home that streamed `count` earthquakes, and the alerts' ids."""
    with FakeHttpServer() as webhook, _create_stream(home, webhook) as stream:
        for phase in (phase for index in range(count) for phase in make_earthquake_phases(index)):
            stream.write_landing_file(phase)
            stream.wait_until_drained()
        wait_until(lambda: _is_outbox_empty(home))
        return read_comparable_tables(home), _get_alert_ids(webhook)


def run_stream_with_crashes(home, count, steps, random_kill_count, *, with_concurrent_jobs):
    """Like `run_stream_without_crashes`, but kill the stream once in each of the first earthquakes.

    It is killed after each of the durable `steps` of the batch that raises the alert, and then at
    `random_kill_count` seeded times. Files are delivered twice, and the checkpoint is deleted once.
    """
    random = Random(0)
    with (
        FakeHttpServer() as webhook,
        _create_stream(home, webhook) as stream,
        _run_concurrent_jobs(home, count, with_concurrent_jobs),
    ):
        for index in range(count):
            before, onset, after = make_earthquake_phases(index)
            stream.write_landing_file(before)
            if index < len(steps):
                stream.wait_until_drained()
                (home / "kill-switch").write_text(steps[index])
                stream.write_landing_file(onset)
                wait_until(lambda: not stream.is_alive, 600)
            else:
                stream.write_landing_file(onset)
                time.sleep(random.uniform(0, 1.5))
            if index < len(steps) + random_kill_count:
                stream.kill()
                if index == 1:
                    shutil.rmtree(home / "checkpoint")
                stream.start()
            for phase in (onset, after, *random.choice([[], [before], [onset]])):
                stream.write_landing_file(phase)
                stream.wait_until_drained()
        wait_until(lambda: _is_outbox_empty(home))
    return read_comparable_tables(home), _get_alert_ids(webhook)


def _create_stream(home, webhook):
    home.mkdir()
    (home / "tocsin.toml").write_text(webhook.settings_toml)
    python_path = os.pathsep.join(
        [str(_KILL_SWITCH_DIRECTORY), *os.environ.get("PYTHONPATH", "").split()]
    )
    return StreamProcess(home, PYTHONPATH=python_path, KILL_SWITCH=str(home / "kill-switch"))


def _is_outbox_empty(home):
    return not any(home.glob("outbox/*/pending/*.json"))


def _get_alert_ids(webhook):
    return {request.headers["webhook-id"] for request in webhook.accepted_requests}


@contextmanager
def _run_concurrent_jobs(home, count, enabled):
    """If `enabled`, run a batch job on overlapping posts, compactions, and a polling reader."""
    stopped = Event()

    def run_batch_job():
        posts, warehouse = make_earthquake_posts(count), Warehouse.open(home)
        start_index = len(posts) // 3
        overlap_path = write_jsonl(home.with_suffix(".jsonl"), posts[start_index:])
        # It starts mid-recording and overtakes the stream, but leaves no gap in the history.
        while len(warehouse.read("posts")) < start_index and not stopped.wait(0.2):
            pass
        run_tocsin("run", overlap_path, "--home", home)

    def compact_repeatedly():
        while not stopped.wait(2):
            run_tocsin("maintain", "--home", home)

    def poll_tables():
        warehouse, post_count = Warehouse.open(home), 0
        while not stopped.wait(0.2):
            keys = warehouse.read("posts")["post_key"]
            assert post_count <= len(keys) == len(keys.unique())
            post_count = len(keys)
            ids = [event.id for event in warehouse.events()]
            assert len(ids) == len(set(ids))

    with ThreadPoolExecutor() as pool:
        tasks = [
            pool.submit(task)
            for task in (run_batch_job, compact_repeatedly, poll_tables)
            if enabled
        ]
        try:
            yield
        finally:
            stopped.set()
        for task in tasks:
            task.result()
