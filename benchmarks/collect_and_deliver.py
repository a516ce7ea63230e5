"""Times collection, replay and alert delivery, against fake servers on loopback.

Run it as `python -m benchmarks.collect_and_deliver`. The posts are synthetic.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from msgspec.structs import replace

from tests.support.fake_servers import FakeHttpServer, FakeJetstreamServer, wait_until
from tocsin.alerts.alert_message import build_test_alert
from tocsin.alerts.dispatcher import AlertDispatcher
from tocsin.alerts.outbox import Outbox
from tocsin.config.settings import ReceiverSettings

POST_COUNT = 200_000
ALERT_COUNT = 200
TEXT_TEMPLATE = (
    "The number {} bus is late again, and it has started to rain on all of us at the stop."
)
BASELINE_SCRIPT = """
import json, sys
from websockets.sync.client import connect
with connect(sys.argv[1], subprotocols=["xrpc.v1.json"]) as socket, open(sys.argv[2], "w") as file:
    for _ in range(int(sys.argv[3])):
        print(json.dumps(json.loads(socket.recv())), file=file)
"""


def read_child_cpu_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure_cpu_rate(*arguments: object, is_done=None) -> float:
    """Return the posts per CPU second of `python` with `arguments`, including start-up.

    If `is_done` is given, the process is terminated as soon as it returns true.
    """
    initial_cpu_seconds = read_child_cpu_seconds()
    with subprocess.Popen([sys.executable, *map(str, arguments)]) as process:
        if is_done:
            wait_until(is_done, 300)
            process.terminate()
    assert process.returncode == 0
    return POST_COUNT / (read_child_cpu_seconds() - initial_cpu_seconds)


def benchmark_collect(home: Path) -> None:
    with FakeJetstreamServer() as server:
        for index in range(POST_COUNT):
            server.publish_post(TEXT_TEMPLATE.format(index), timestamp=1e9 + index)
        (home / "tocsin.toml").write_text(server.settings_toml)
        cursor_path = home / "cursors/bluesky.json"
        cursor_path.parent.mkdir()
        cursor_path.write_text(json.dumps({"format": 1, "cursors": {"bluesky": str(10**15)}}))
        last_cursor = str((10**9 + POST_COUNT - 1) * 10**6)
        arguments = ("-m", "tocsin", "collect", "--home", home)
        rate = measure_cpu_rate(*arguments, is_done=lambda: last_cursor in cursor_path.read_text())
        url = f"{server.url}?cursor={10**15}"
        baseline = measure_cpu_rate("-c", BASELINE_SCRIPT, url, home / "baseline", POST_COUNT)
    print(f"collect: {rate:,.0f} posts per CPU second; a bare websockets loop: {baseline:,.0f}")


def benchmark_replay(home: Path) -> None:
    posts = (
        {"text": TEXT_TEMPLATE.format(index), "created_at": 1.6e9 + index // 1000}
        for index in range(POST_COUNT)
    )
    path = home / "posts.jsonl"
    path.write_text("\n".join(map(json.dumps, posts)))
    rate = measure_cpu_rate("-m", "tocsin", "replay", path, "--home", home, "--speed", "inf")
    print(f"replay: {rate:,.0f} posts per CPU second")


def benchmark_delivery(home: Path) -> None:
    latencies = []
    with FakeHttpServer() as webhook:
        outbox = Outbox(home, [ReceiverSettings(name="hook", webhook=webhook.url)])
        with AlertDispatcher(outbox):
            for index in range(ALERT_COUNT):
                event = replace(build_test_alert().event, id=str(index))
                start = time.time()
                outbox.enqueue_alerts([event], event.alerted_at)
                wait_until(lambda: len(webhook.requests) > len(latencies))
                latencies.append(1000 * (webhook.requests[-1].timestamp - start))
    print(f"outbox to webhook: median {median(latencies):.1f} ms, worst {max(latencies):.1f} ms")


if __name__ == "__main__":
    for benchmark in benchmark_collect, benchmark_replay, benchmark_delivery:
        with tempfile.TemporaryDirectory() as directory:
            benchmark(Path(directory))
