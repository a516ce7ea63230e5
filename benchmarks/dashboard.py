"""Times the HTTP requests of each dashboard view, with ten million posts stored.

Run it as `python -m benchmarks.dashboard [--posts N] [--home DIR]`, with the public data in
$TOCSIN_DATA. The home is built once and reused. A view's requests are sent concurrently, as in the
browser, and a deletion is recorded before each view, as on a live stream.
"""

import argparse
import json
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from statistics import median
from subprocess import PIPE, Popen

import psutil
import requests
from msgspec.structs import replace

from benchmarks.dashboard_home import build_home, delete_posts
from benchmarks.render_latency import measure_render_latencies
from tocsin.timestamps import micros_to_datetime
from tocsin.warehouse import Warehouse
from tocsin.warehouse.table_definitions import DELETIONS, EVENTS, LABELS, POSTS

EVENT_ROUTE_SUFFIXES = ("", "/timeline", "/posts", "/origins", "/themes", "/authors", "/network")
EXPLORE_QUERIES = {
    "everything related": "",
    "one day and topic": "since=2024-03-04&until=2024-03-05&topic=earthquake",
    "a place and a language": "place=Napa&lang=en",
    "a rare word": "q=chimney",
    "a common word": "q=the",
    "three words": "q=earthquake+felt+-napa",
    "all posts": "scope=all",
    "all posts, a language": "scope=all&lang=ja",
    "six hours of all, a word": "scope=all&q=coffee&since=2024-03-03T06:00&until=2024-03-03T12:00",
    "all posts, a rare word": "scope=all&q=saxophone",
    "all posts, a common word": "scope=all&q=love",
}


def iterate_views(events):
    """Yield the name and the API paths of each view."""
    yield "Now", ["config", "now"]
    # At start-up the server caches the latest eight events, which exclude the oldest.
    for name, event in {"the largest": get_largest_event(events), "the oldest": events[0]}.items():
        paths = [f"events/{event.id}{suffix}" for suffix in EVENT_ROUTE_SUFFIXES]
        yield f"Event: {name}", [*paths, f"explore?event={event.id}"]
    for name, query in EXPLORE_QUERIES.items():
        yield f"Explore: {name}", [f"explore?{query}", f"posts?{query}"]
    yield "Playback", ["playback"]
    yield "Stories", ["stories"]
    yield "Least sure", ["unsure"]
    yield "Models", ["model"]


def get_largest_event(events):
    return max(events, key=lambda event: event.posts)


@contextmanager
def start_server(home):
    """Run `tocsin serve` on `home`. Yield its process and the base URL of its API."""
    command = [sys.executable, "-m", "tocsin", "serve", "--home", home, "--port", "0"]
    with Popen(command, stdout=PIPE, stderr=PIPE, text=True) as process:
        try:
            yield process, f"{process.stdout.readline().strip()}api/"
        finally:
            process.terminate()


def request_concurrently(api_url, paths):
    """Return the seconds until all `paths` have responded, and those with a partial response."""

    def is_response_complete(path):
        response = requests.get(api_url + path, timeout=120)
        response.raise_for_status()
        body = response.json()
        assert body.get("complete", True) or body["retry"], f"{path} is partial and not retryable."
        names = ("complete", "ready", "current", "scores")
        return all(body.get(name, True) not in (False, None) for name in names)

    start = time.perf_counter()
    with ThreadPoolExecutor(len(paths)) as pool:
        results = zip(paths, pool.map(is_response_complete, paths), strict=True)
        partial_paths = [path for path, is_complete in results if not is_complete]
    return time.perf_counter() - start, partial_paths


def read_cpu_seconds(process):
    return sum(psutil.Process(process.pid).cpu_times()[:2])


def benchmark_view(process, api_url, name, paths, modify_home, repeat_count=3):
    """Print the table row of the view `name`. `modify_home` is called before each repetition."""
    modify_home()
    initial_cpu_seconds = read_cpu_seconds(process)
    durations, pending_paths = [], paths
    while pending_paths:
        seconds, pending_paths = request_concurrently(api_url, pending_paths)
        durations.append(seconds)
    cpu_seconds = read_cpu_seconds(process) - initial_cpu_seconds
    repeats = []
    for _ in range(repeat_count):
        modify_home()
        repeats.append(request_concurrently(api_url, paths)[0])
    cells = durations[0], sum(durations), cpu_seconds, median(repeats), max(durations + repeats)
    print(f"| {name} | {' | '.join(f'{seconds * 1e3:,.0f}' for seconds in cells)} |", flush=True)


def measure_long_poll_latency(api_url, warehouse, event, index):
    """Return the seconds from the start of an event's commit until a long poll returns it."""
    token = requests.get(f"{api_url}now", timeout=60).json()["token"]
    event_id = f"benchmark-{index}"
    with ThreadPoolExecutor(1) as pool:
        long_poll = pool.submit(requests.get, f"{api_url}now?after={token}", timeout=60)
        time.sleep(0.2 + index / 70)
        start = time.perf_counter()
        new_event = replace(event, id=event_id, topic=event_id, status="open")
        warehouse.journal.record_announced_events([new_event])
        assert event_id in [row["id"] for row in long_poll.result().json()["events"]]
        return time.perf_counter() - start


def run_benchmarks(warehouse, home):
    events = warehouse.events()
    largest_event = get_largest_event(events)
    views = list(iterate_views(events))
    counter = count()

    def delete_next_post():
        delete_posts(warehouse, [next(counter)])

    def add_label():
        post = largest_event.first_posts[0]
        body = {"post_key": post.post_key, "created_at": post.created_at.isoformat()}
        body |= {"related": True, "by": f"analyst {next(counter)}"}
        requests.post(f"{api_url}labels", json=body, timeout=60).raise_for_status()

    print("| View, ms | First answer | Until whole | Its CPU | Repeated | Slowest answer |")
    print("|---|--:|--:|--:|--:|--:|")
    start = time.perf_counter()
    with start_server(home) as (process, api_url):
        listen_seconds = time.perf_counter() - start
        while "loaded" not in (line := process.stderr.readline()):
            assert line, "The server exited before it logged `loaded`."
        load_seconds = time.perf_counter() - start
        for name, paths in views:
            benchmark_view(process, api_url, name, paths, delete_next_post)
        benchmark_view(process, api_url, "Event: the largest, just changed", views[1][1], add_label)
        start = time.perf_counter()
        requests.get(f"{api_url}events/{largest_event.id}/brief", timeout=60).raise_for_status()
        brief_seconds = time.perf_counter() - start
        rss_bytes = psutil.Process(process.pid).memory_info().rss
        poll_seconds = [
            measure_long_poll_latency(api_url, warehouse, events[0], index) for index in range(7)
        ]
        page_url = api_url.removesuffix("api/")
        render_seconds = measure_render_latencies(page_url, warehouse, events[0])
        start = time.perf_counter()
        csv_content = requests.get(f"{api_url}export/posts.csv", timeout=600).content
        export_seconds = time.perf_counter() - start
    with start_server(home) as (process, api_url):
        for name, paths in (views[0], views[1], views[3]):
            benchmark_view(process, api_url, f"While it starts, {name}", paths, delete_next_post)
    print(
        f"\nListening after {listen_seconds:.1f} s, loaded after {load_seconds:.1f} s,"
        f" {rss_bytes / 1e9:.1f} GB."
    )
    print(f"A stored alert reaches a client in {format_median_and_max(poll_seconds)}.")
    print(f"It is on Chromium's screen in {format_median_and_max(render_seconds)}.")
    print(f"The brief of the largest event: {brief_seconds:.2f} s.")
    print(f"The related posts as CSV: {len(csv_content) / 1e6:.0f} MB in {export_seconds:.1f} s.")


def format_median_and_max(seconds):
    return f"{median(seconds):.2f} s, at worst {max(seconds):.2f} s"


def list_modified_table_files(home):
    """Return the data files in `home` of the tables to which the benchmark appends."""
    directories = (home / "warehouse" / table.name for table in (DELETIONS, EVENTS, LABELS))
    return [path for directory in directories for path in directory.rglob("part_*")]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--posts", type=int, default=10_000_000)
    parser.add_argument("--home", type=Path, help="an empty directory, or an earlier run's home")
    arguments = parser.parse_args()
    home = arguments.home or Path(tempfile.gettempdir(), f"tocsin-dashboard-{arguments.posts}")
    manifest_path = home / "benchmark.json"
    if not manifest_path.exists():
        if home.exists() and any(home.iterdir()):
            sys.exit(f"{home} is not empty and has no {manifest_path.name}. Pass another --home.")
        build_home(home, arguments.posts)
        names = [str(path.relative_to(home)) for path in list_modified_table_files(home)]
        manifest_path.write_text(json.dumps(names))
    original_files = {home / name for name in json.loads(manifest_path.read_text())}
    warehouse = Warehouse.open(home)
    files = warehouse.store.list_files(POSTS)
    last_day = f"{micros_to_datetime(files[-1].time_range.last):%Y-%m-%d}"
    print(
        f"{sum(file.row_count for file in files):,} posts in {len(files)} files, until "
        f"{last_day}, with {len(warehouse.events())} events.\n"
    )
    try:
        run_benchmarks(warehouse, home)
    finally:
        for path in set(list_modified_table_files(home)) - original_files:
            path.unlink()


if __name__ == "__main__":
    main()
