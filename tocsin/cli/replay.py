"""`tocsin replay`: feeds a recording to the landing directory or Flume, at its recorded rate."""

from argparse import ArgumentParser, Namespace

from tqdm import tqdm

from tocsin.cli import log
from tocsin.console import options
from tocsin.errors import TocsinError, UsageError
from tocsin.posts import read_posts
from tocsin.runtime.service_lifecycle import run_as_service
from tocsin.sources import recording_replay as replay
from tocsin.sources.flume_writer import FlumeSpoolWriter, open_landing_writer

MIN_SPEED = 0.001


def add_arguments(parser: ArgumentParser) -> None:
    options.add_input_arguments(parser)
    options.add_options(parser, "--home", "--config")
    help_text = "N times real time, or inf for no delays (default: 1)"
    parser.add_argument("--speed", type=float, default=1, metavar="N", help=help_text)


def run(arguments: Namespace) -> None:
    """Replay every post, and wait until Flume, if it is configured, has accepted them all."""
    settings, speed = options.resolve_settings(arguments).collect, arguments.speed
    if not speed >= MIN_SPEED:
        raise UsageError(f"--speed must be at least {MIN_SPEED}; 60 plays a minute each second.")
    posts, _, signals = read_posts(arguments.inputs, options.build_read_options(arguments))
    timeline, replayed_count = replay.build_timeline(posts, signals, speed), 0
    with (
        run_as_service() as stop,
        open_landing_writer(arguments.home, replay.REPLAY_SOURCE_NAME, settings.flume) as writer,
        tqdm(total=len(posts), unit=" posts", disable=None, leave=False) as progress,
    ):
        for count in replay.replay_timeline(timeline, writer, speed, settings.flush_seconds, stop):
            progress.update(count)
            replayed_count += count
        while isinstance(writer, FlumeSpoolWriter) and writer.list_pending_files():
            if stop.wait(0.1):
                break
    if replayed_count < len(posts):
        raise TocsinError(f"stopped after {replayed_count:,} of {len(posts):,} posts.")
    log.info("Replayed %s posts.", f"{replayed_count:,}")
