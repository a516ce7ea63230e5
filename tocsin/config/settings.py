"""`tocsin.toml`: the schema and defaults of every setting, and the loader. The file is optional."""

import os
import re
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from tocsin.config.validation import find_schema_errors, parse_toml
from tocsin.errors import UsageError
from tocsin.storage.hdfs_uris import is_hdfs_uri

SETTINGS_FILE_NAME = "tocsin.toml"
_MAX_FILE_LENGTH = 1 << 20
_MAX_REPORTED_ERRORS = 10

DetectorName = Literal["sequential", "paper", "ted"]
Sensitivity = Literal["low", "normal", "high"]
PositiveFloat = Annotated[float, Meta(gt=0, le=1e6)]


class SettingsSection(msgspec.Struct, frozen=True, kw_only=True):
    """A table of `tocsin.toml`."""


class DetectionSettings(SettingsSection, frozen=True, kw_only=True):
    """The detector and its sensitivity."""

    detector: DetectorName = "sequential"
    sensitivity: Sensitivity = "normal"
    regions: bool = True
    weak_topics: tuple[str, ...] = ("landslide",)


class BlueskySettings(SettingsSection, frozen=True, kw_only=True):
    """Jetstream servers, tried in order. A URL that ends in `/subscribe` uses protocol 1."""

    urls: Annotated[tuple[str, ...], Meta(min_length=1)] = tuple(
        f"wss://jetstream.{region}.bsky.network/xrpc/network.bsky.jetstream.subscribeEvents"
        for region in ("us-east", "us-west")
    )
    timeout_seconds: PositiveFloat = 20


class XSettings(SettingsSection, frozen=True, kw_only=True):
    """The filtered stream of X. `backfill` and `deletions` need Enterprise access."""

    url: str = "https://api.x.com"
    token: str = "env:TOCSIN_X_TOKEN"
    rules: tuple[str, ...] = ()
    backfill: bool = False
    deletions: bool = False
    timeout_seconds: PositiveFloat = 30


class MastodonSettings(SettingsSection, frozen=True, kw_only=True):
    """The public timeline of one Mastodon server."""

    url: str | None = None
    token: str = "env:TOCSIN_MASTODON_TOKEN"
    timeout_seconds: PositiveFloat = 40


class CollectSettings(SettingsSection, frozen=True, kw_only=True):
    """The sources of posts, and the optional Flume agent that receives them."""

    flume: str | None = None
    flush_seconds: PositiveFloat = 0.25
    bluesky: BlueskySettings = BlueskySettings()
    x: XSettings = XSettings()
    mastodon: MastodonSettings = MastodonSettings()


class AreaSettings(SettingsSection, frozen=True, kw_only=True):
    """The area within `radius_km` of `lat` and `lon`."""

    lat: Annotated[float, Meta(ge=-90, le=90)]
    lon: Annotated[float, Meta(ge=-180, le=180)]
    radius_km: PositiveFloat
    unplaced: bool = False  # whether an event without a place matches


class ReceiverSettings(SettingsSection, frozen=True, kw_only=True):
    """A receiver of alerts: its sink, its filters and its retry policy."""

    name: str
    webhook: str | None = None
    apprise: str | None = None
    cap_folder: str | None = None
    secret: str | None = None
    format: Literal["json", "cap"] = "json"
    sender: Annotated[str, Meta(pattern=r"^[^\s,<&]+$")] = "tocsin"
    topics: Annotated[tuple[str, ...], Meta(min_length=1)] | None = None
    area: AreaSettings | None = None
    min_authors: Annotated[int, Meta(ge=0)] = 0
    weak: bool = False
    notices: bool = True
    quotes: bool = True
    timeout_seconds: PositiveFloat = 10
    retry_hours: PositiveFloat = 72

    def __post_init__(self) -> None:
        if not re.fullmatch(r"(?!\.)[^/\\\x00-\x1f\x7f-\x9f]{1,60}", self.name):
            raise ValueError("name must have 1 to 60 characters, with no slash and no leading dot")
        if sum(map(bool, (self.webhook, self.apprise, self.cap_folder))) != 1:
            raise ValueError(f'receiver "{self.name}" needs one of webhook, apprise and cap_folder')


class MonitoringSettings(SettingsSection, frozen=True, kw_only=True):
    """The stream's metrics endpoint, heartbeat and health thresholds."""

    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] | None = None
    heartbeat_url: str | None = None
    heartbeat_seconds: PositiveFloat = 60
    silence_seconds: PositiveFloat = 60
    stall_seconds: PositiveFloat = 120
    min_free_gb: Annotated[float, Meta(ge=0)] = 5


class TableSettings(SettingsSection, frozen=True, kw_only=True):
    """The Hive connection, and the retention and maintenance of the tables."""

    metastore: str | None = None  # thrift://HOST:PORT
    server: Annotated[str, Meta(pattern=r"^hives?://([^:@/]+@)?[\w.-]+(:\d{1,5})?$")] | None = None
    auth: Literal["none", "ldap", "kerberos", "nosasl"] = "none"
    password: str = "env:TOCSIN_HIVE_PASSWORD"
    database: Annotated[str, Meta(pattern=r"^[a-z][a-z0-9_]{0,127}$")] = "tocsin"
    retention_days: PositiveFloat | None = None
    maintain_seconds: PositiveFloat = 300


class CorroborationSettings(SettingsSection, frozen=True, kw_only=True):
    """The feeds of official reports. If `feeds` is empty, no request is sent."""

    feeds: tuple[str, ...] = ()
    seconds: PositiveFloat = 60
    days: Annotated[float, Meta(gt=0, le=36_500)] = 2


class DiscoverySettings(SettingsSection, frozen=True, kw_only=True):
    """The schedule and limits of story discovery."""

    live: bool = True
    seconds: PositiveFloat = 15
    posts_per_second: PositiveFloat = 300
    most_posts: Annotated[int, Meta(ge=1000)] = 1_000_000


def is_local_master(master: str) -> bool:
    """Return whether the Spark `master` runs its executors in the driver's process."""
    return master.partition("[")[0] == "local"


class SparkSettings(SettingsSection, frozen=True, kw_only=True):
    """The options that the commands pass to `spark-submit`."""

    master: str = "local[*]"
    deploy_mode: Literal["client", "cluster"] = "client"
    conf: dict[str, str] = {}

    def __post_init__(self) -> None:
        if self.deploy_mode == "cluster" and self.master != "yarn":
            raise ValueError('only master = "yarn" can run a Python driver on the cluster')

    @property
    def is_local(self) -> bool:
        """Whether the executors run in the driver's own process."""
        return is_local_master(self.master)


class KafkaSettings(SettingsSection, frozen=True, kw_only=True):
    """A topic that the stream reads in addition to the landing directory."""

    servers: str
    topic: str
    options: dict[str, str] = {}  # of Spark's Kafka source


class RetrainSettings(SettingsSection, frozen=True, kw_only=True):
    """The thresholds for retraining a model and for promoting it."""

    min_labels: Annotated[int, Meta(ge=0)] = 200
    history_days: Annotated[int, Meta(ge=1)] = 7
    tolerance: Annotated[float, Meta(ge=0, le=1)] = 0.01


class ExportSettings(SettingsSection, frozen=True, kw_only=True):
    """The database that events and counts are copied to."""

    url: str
    user: str
    password: str = "env:TOCSIN_EXPORT_PASSWORD"
    engine: Literal["spark", "sqoop"] = "spark"
    driver: Annotated[str, Meta(pattern="^/")] | None = None  # the JDBC driver's jar

    def __post_init__(self) -> None:
        if not self.url.startswith(("jdbc:postgresql://", "jdbc:mysql://")):
            raise ValueError("a valid url starts with jdbc:postgresql:// or jdbc:mysql://")
        if re.search(r"password\d?=|//[^/?]*@", self.url, re.IGNORECASE):
            raise ValueError("url is visible to other users, so give the password as `password`")

    @property
    def dialect(self) -> str:
        """The JDBC subprotocol: "postgresql" or "mysql"."""
        return self.url.split(":")[1]


class DashboardSettings(SettingsSection, frozen=True, kw_only=True):
    """The listening address, authentication and TLS of `tocsin serve`."""

    host: Annotated[str, Meta(min_length=1)] = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 8642
    names: tuple[str, ...] = ()  # allowed host names, besides localhost and IP addresses
    users: dict[str, str] = {}  # passwords by user name
    proxies: tuple[str, ...] = ()  # addresses or networks
    user_header: Annotated[str, Meta(pattern=r"^[A-Za-z0-9-]+$")] = "X-Forwarded-User"
    certificate: str | None = None
    private_key: str | None = None
    tiles: str | None = None
    attribution: str = ""
    cache_mb: Annotated[int, Meta(ge=16, le=1_000_000)] = 1024


class Settings(SettingsSection, frozen=True, kw_only=True):
    """The root table of `tocsin.toml`."""

    model: str | None = None
    detection: DetectionSettings = DetectionSettings()
    collect: CollectSettings = CollectSettings()
    receivers: tuple[ReceiverSettings, ...] = ()
    monitoring: MonitoringSettings = MonitoringSettings()
    tables: TableSettings = TableSettings()
    corroboration: CorroborationSettings = CorroborationSettings()
    discovery: DiscoverySettings = DiscoverySettings()
    spark: SparkSettings = SparkSettings()
    kafka: KafkaSettings | None = None
    retrain: RetrainSettings = RetrainSettings()
    export: ExportSettings | None = None
    dashboard: DashboardSettings = DashboardSettings()

    def __post_init__(self) -> None:
        # Each receiver has a directory in the outbox, and some file systems ignore case.
        names = [receiver.name.casefold() for receiver in self.receivers]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f'two receivers are named "{repeated[0]}". Rename one.')


def find_settings_file(path: Path | None = None, home: Path | None = None) -> Path | None:
    """Return `path`, else the `tocsin.toml` in `home` or the working directory, else None."""
    # Another home's retention period would delete this one's posts.
    fallback = None if home and Path("warehouse").is_dir() else Path()
    candidates = (directory / SETTINGS_FILE_NAME for directory in (home, fallback) if directory)
    return path or next((file for file in candidates if file.is_file() or file.is_symlink()), None)


def load_settings(path: Path | None = None, home: Path | None = None) -> Settings:
    """Load `find_settings_file(path, home)`, or the defaults. Raises UsageError if invalid."""
    if (path := find_settings_file(path, home)) is None:
        return Settings()
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_MAX_FILE_LENGTH + 1)
        if len(text) > _MAX_FILE_LENGTH:
            raise ValueError("larger than the limit of 1 MiB for a settings file.")
        document = parse_toml(text)
        if errors := list(islice(find_schema_errors(document, Settings), _MAX_REPORTED_ERRORS)):
            raise ValueError(" ".join(errors))
        settings = msgspec.convert(document, Settings)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise UsageError(f"{path}: invalid encoding for TOML. Save it as UTF-8.") from error
    except (ValueError, msgspec.ValidationError) as error:
        message = re.sub(r"(.*) - at `\$\.(.*)`", r"\2: \1", str(error))
        raise UsageError(f"{path}: {message}") from error
    if settings.model and not is_hdfs_uri(settings.model):
        # Unlike `Path.expanduser`, this does not raise for an unknown user.
        model = path.parent / os.path.expanduser(settings.model)  # noqa: PTH111
        return msgspec.structs.replace(settings, model=str(model.resolve()))
    return settings
