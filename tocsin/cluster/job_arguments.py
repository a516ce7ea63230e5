"""The typed arguments that a command passes to each Spark job."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from msgspec.structs import replace

from tocsin.config import settings
from tocsin.errors import UsageError
from tocsin.model_bundle import ModelBundle, load_model

if TYPE_CHECKING:
    from tocsin.posts.read_options import ReadOptions


def select_model(model: Path | str | None, config: Path | None, home: Path | None) -> ModelBundle:
    """Load `model`, else the version promoted in `home`, else the model that `config` names."""
    if model:
        return load_model(model)
    base_model = settings.load_settings(config, home).model
    if not home:
        return load_model(base_model)

    from tocsin.retraining.model_registry import ModelRegistry
    from tocsin.storage.factory import open_storage
    from tocsin.warehouse.table_store import TableStore

    return ModelRegistry(TableStore(open_storage(home)), base_model).load_serving_model()


def override_settings[T: settings.SettingsSection](section: T, **values: object) -> T:
    """Return `section` with those `values` that are not None."""
    return replace(section, **{name: value for name, value in values.items() if value is not None})


@dataclass(frozen=True, kw_only=True)
class JobArguments:
    """The paths that any job may read. The job is `jobs/<job_name>.py`."""

    job_name: ClassVar[str]
    home: Path
    config: Path | None = None
    model: Path | str | None = None
    inputs: Sequence[str] = ()

    def load_settings(self) -> settings.Settings:
        """Read `config`, else the tocsin.toml in `home` or the current directory."""
        return settings.load_settings(self.config, self.home)

    def load_model(self) -> ModelBundle:
        """Load the model that `select_model` chooses now."""
        return select_model(self.model, self.config, self.home)


@dataclass(frozen=True, kw_only=True)
class IngestArguments(JobArguments):
    """The arguments of the jobs that store posts and detect events."""

    read_options: ReadOptions
    detector: settings.DetectorName | None = None
    sensitivity: settings.Sensitivity | None = None

    def load_detection_settings(self) -> settings.DetectionSettings:
        """Return `[detection]`, overridden by `detector` and `sensitivity`."""
        detection = self.load_settings().detection
        return override_settings(detection, detector=self.detector, sensitivity=self.sensitivity)


@dataclass(frozen=True, kw_only=True)
class BatchArguments(IngestArguments):
    """The options of `tocsin run`."""

    job_name = "batch"
    alert: bool = False


@dataclass(frozen=True, kw_only=True)
class StreamArguments(IngestArguments):
    """The options of `tocsin stream`."""

    job_name = "stream"
    collect: Sequence[str] = ()
    retention_days: float | None = None


@dataclass(frozen=True, kw_only=True)
class DiscoveryArguments(JobArguments):
    """Raises UsageError if there are `inputs`, no `home`, or `since` is not before `until`."""

    job_name = "discover"
    method: str | None = None
    since: datetime | None = None
    until: datetime | None = None

    def __post_init__(self) -> None:
        if not self.home or self.inputs:
            raise UsageError("--home searches stored posts. Store INPUT first, with `tocsin run`.")
        if self.since and self.until and self.since >= self.until:
            raise UsageError("--since must be earlier than --until.")


@dataclass(frozen=True, kw_only=True)
class ExportArguments(JobArguments):
    """The options of `tocsin export`."""

    job_name = "export"
    since: datetime | None = None
    until: datetime | None = None

    def load_export_settings(self) -> settings.ExportSettings:
        """Return `[export]`. Raises UsageError if the settings have no such section."""
        if (export := self.load_settings().export) is None:
            raise UsageError("name the database in tocsin.toml, as url and user under [export].")
        return export


@dataclass(frozen=True, kw_only=True)
class QueryArguments(JobArguments):
    """The options of `tocsin sql`."""

    job_name = "query"
    query: str
    format: str | None = None
