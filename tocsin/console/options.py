"""The options that several commands and jobs declare, and the values that they resolve to."""

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from tocsin.cluster.job_arguments import select_model
from tocsin.config.settings import DetectorName, Sensitivity, Settings, load_settings
from tocsin.model_bundle import MANIFEST_FILE, ModelBundle, check_model_destination, load_model
from tocsin.storage.hdfs_uris import get_local_home_directory, is_hdfs_uri

if TYPE_CHECKING:
    from tocsin.posts.read_options import ReadOptions

TABLE_FORMATS = ("table", "jsonl", "csv")
EVENT_FORMATS = (*TABLE_FORMATS, "geojson", "cap")
_MAX_RETENTION_DAYS = 36_500
_COLUMN_NAMES = ("text", "time", "id", "author", "lang", "lat", "lon", "place", "author_location")
_FIELD_BY_COLUMN = {name: name for name in _COLUMN_NAMES} | {"time": "created_at"}


def _parse_datetime(text: str) -> datetime:
    timestamp = datetime.fromisoformat(text)
    return timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)


def _parse_retention_days(text: str) -> float:
    if not 0 < (days := float(text)) <= _MAX_RETENTION_DAYS:
        raise ArgumentTypeError(f"expected above 0 and at most {_MAX_RETENTION_DAYS}, not {text}")
    return days


_OPTIONS: dict[str, dict[str, Any]] = {
    "--home": {
        "type": get_local_home_directory,
        "required": True,
        "metavar": "DIR",
        "help": "the directory or hdfs:// path of the tables, landing/ and tocsin.toml",
    },
    "--config": {
        "type": Path,
        "metavar": "FILE",
        "help": "the settings file (default: tocsin.toml in the home or the current directory)",
    },
    "--model": {
        "type": lambda name: name if is_hdfs_uri(name) else Path(name),
        "metavar": "DIR",
        "help": "a trained model (default: the bundled one)",
    },
    "--retention-days": {
        "type": _parse_retention_days,
        "metavar": "N",
        "help": "delete posts and archived files older than N days (default: keep them all)",
    },
    "--skip-status": {
        "type": int,
        "default": 0,
        "metavar": "N",
        "help": "the exit status when there is nothing to do, for a scheduler (default: 0)",
    },
    "--format": {"choices": TABLE_FORMATS, "help": "default: table on a terminal, else jsonl"},
    "--detector": {"choices": get_args(DetectorName), "help": "default: sequential"},
    "--sensitivity": {"choices": get_args(Sensitivity), "help": "default: normal"},
    "--encoding": {"default": "utf-8", "help": "such as cp1252 (default: utf-8)"},
    "--output": {"type": Path, "required": True, "metavar": "DIR", "help": "the model to write"},
    "--seed": {"type": int, "default": 0, "help": "the same seed gives the same model"},
    "--since": {"type": _parse_datetime, "metavar": "TIME"},
    "--until": {"type": _parse_datetime, "metavar": "TIME"},
}


def add_options(parser: ArgumentParser, *flags: str, **overrides: Any) -> None:
    """Add the shared options `flags` to `parser`. `overrides` are keywords of `add_argument`."""
    for flag in flags:
        parser.add_argument(flag, **_OPTIONS[flag] | overrides)


def add_data_option(parser: ArgumentParser) -> None:
    """Add `--data` to `parser`, with a default from the current environment."""
    default = Path(os.environ.get("TOCSIN_DATA") or "data")
    help_text = "the directory of public data (default: $TOCSIN_DATA, else data)"
    parser.add_argument("--data", type=Path, default=default, metavar="DIR", help=help_text)


def add_input_arguments(parser: ArgumentParser, *, required: bool = True) -> None:
    """Add `INPUT…` and its parsing options to `parser`. It may be empty unless `required`."""
    help_text = "a file, directory or glob, or - for standard input"
    parser.add_argument("inputs", nargs="+" if required else "*", metavar="INPUT", help=help_text)
    add_parsing_options(parser)


def add_parsing_options(parser: ArgumentParser, *, for_posts: bool = True) -> None:
    """Add the options of `build_read_options` to `parser`; those of columns only `for_posts`."""
    group = parser.add_argument_group("reading")
    if for_posts:
        for column, field in _FIELD_BY_COLUMN.items():
            flag = f"--{column.replace('_', '-')}-column"
            group.add_argument(flag, metavar="NAME", help=f"the column that holds {field}")
        help_text = "accept rounded timestamps, such as whole hours, though they cause false alerts"
        group.add_argument("--rounded-times", action="store_true", help=help_text)
    help_text = "the zone of timestamps that have none (default: UTC)"
    group.add_argument("--timezone", default="UTC", metavar="ZONE", help=help_text)
    order = group.add_mutually_exclusive_group()
    order.add_argument("--day-first", action="store_true", help="01/02/2024 is 1 February")
    help_text = "01/02/2024 is 2 January"
    order.add_argument("--month-first", action="store_false", dest="day_first", help=help_text)
    group.add_argument("--encoding", **_OPTIONS["--encoding"])
    parser.set_defaults(day_first=None, rounded_times=False)


def build_read_options(arguments: Namespace, *, need_time: bool = True) -> ReadOptions:
    """Return the parsing options in `arguments`. Posts need a timestamp if `need_time`."""
    from tocsin.posts.read_options import ReadOptions

    values = vars(arguments)
    columns = {field: values.get(f"{column}_column") for column, field in _FIELD_BY_COLUMN.items()}
    return ReadOptions(
        columns={field: name for field, name in columns.items() if name},
        timezone=arguments.timezone,
        day_first=arguments.day_first,
        encoding=arguments.encoding,
        rounded_times=arguments.rounded_times,
        need_time=need_time,
    )


def resolve_settings(arguments: Namespace) -> Settings:
    """Load the settings that `--config` or `--home` in `arguments` select."""
    return load_settings(getattr(arguments, "config", None), getattr(arguments, "home", None))


def resolve_model(arguments: Namespace) -> ModelBundle:
    """Load the model that `--model`, `--config` or `--home` in `arguments` select."""
    values = vars(arguments)
    return select_model(values.get("model"), values.get("config"), values.get("home"))


def resolve_base_model(arguments: Namespace) -> ModelBundle:
    """Load the model to train from: `--model` in `arguments`, else one already in `--output`."""
    check_model_destination(arguments.output)
    if not arguments.model and (arguments.output / MANIFEST_FILE).exists():
        return load_model(arguments.output)
    return resolve_model(arguments)
