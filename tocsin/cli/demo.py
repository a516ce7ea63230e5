"""`tocsin demo`: runs the batch pipeline on a synthetic sample, and prints its alert."""

import os
import shlex
import shutil
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from tocsin.cli import log
from tocsin.cli.run import submit_batch_job
from tocsin.cluster.job_arguments import BatchArguments
from tocsin.errors import UsageError
from tocsin.timestamps import ALL_TIME

_MAX_POSTS_SHOWN = 5


def add_arguments(parser: ArgumentParser) -> None:
    help_text = "the directory for the sample, the tables and the chart (default: tocsin-demo)"
    parser.add_argument("--home", type=Path, default="tocsin-demo", metavar="DIR", help=help_text)


def run(arguments: Namespace) -> None:
    from tocsin.console.table_output import sanitize_for_terminal
    from tocsin.demo.detection_chart import save_detection_chart
    from tocsin.demo.located_posts import generate_located_posts
    from tocsin.demo.synthetic_posts import write_sample_posts
    from tocsin.discovery.method_registry import DEFAULT_METHOD
    from tocsin.pipeline.batch_discovery import discover_and_store_stories
    from tocsin.posts import ReadOptions
    from tocsin.warehouse import Warehouse

    home: Path = arguments.home
    sample_path, chart_path = home / "synthetic-posts.jsonl", home / "chart.png"
    if (home / "warehouse").exists() and not sample_path.exists():
        raise UsageError(f"{home} holds real posts. Give the demo a new directory with --home.")
    home.mkdir(parents=True, exist_ok=True)
    write_sample_posts(sample_path, extras=generate_located_posts())
    (home / "tocsin.toml").touch()  # The current directory's settings could name a cluster.
    log.info("Running the synthetic posts in %s through Spark.", sample_path)
    job = BatchArguments(home=home, inputs=[str(sample_path)], read_options=ReadOptions())
    submit_batch_job(job)

    warehouse = Warehouse.open(home)
    for event in (events := warehouse.events()):
        lag_seconds = (event.alerted_at - event.started_at).total_seconds()
        print(
            f"\nALERT {event.topic} near {event.place or 'an unknown place'} "
            f"at {event.alerted_at:%Y-%m-%dT%H:%M:%SZ}, {lag_seconds:.0f} s after its first post: "
            f"{event.observed:.1f} first-hand posts against {event.expected:.2f} expected"
        )
        for post in warehouse.read_first_posts(event).to_pylist()[:_MAX_POSTS_SHOWN]:
            print(f"  {post['created_at']:%H:%M:%S}  {sanitize_for_terminal(post['text'])}")
    discover_and_store_stories(warehouse.store, [DEFAULT_METHOD], ALL_TIME, sys.maxsize)
    save_detection_chart(warehouse.read("scores"), events, chart_path)
    print(f"\nChart of counts, forecast and alert: {chart_path}")
    command, option = _find_tocsin_command(), f"--home {shlex.quote(str(home))}"
    print(f'Query: {command} sql "SELECT topic, sum(posts) FROM counts GROUP BY topic" {option}')
    print(f"Open the dashboard on this data: {command} serve {option}")


def _find_tocsin_command() -> str:
    """Return the shell command that runs tocsin, which is not on the PATH after `make demo`."""
    script = Path(sys.executable).with_name("tocsin")
    if shutil.which("tocsin") == str(script):
        return "tocsin"
    if not script.exists():
        return shlex.join([sys.executable, "-m", "tocsin"])
    is_under_cwd = script.is_relative_to(Path.cwd())
    return shlex.quote(os.path.relpath(script) if is_under_cwd else str(script))
