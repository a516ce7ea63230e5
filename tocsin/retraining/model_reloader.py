"""Reloads the model of a running stream when its files change, without a restart."""

import logging
from collections.abc import Callable
from uuid import uuid4

from tocsin.columnar.conversion import to_string_array
from tocsin.detection.event_detector import EventDetector
from tocsin.errors import TocsinError
from tocsin.filtering.classifier_loader import load_classifier
from tocsin.model_bundle import ModelBundle, load_model
from tocsin.storage.protocol import Storage
from tocsin.warehouse.table_store import WAREHOUSE_DIRECTORY

log = logging.getLogger(__name__)

_PINNED_DIRECTORY = f"{WAREHOUSE_DIRECTORY}/_models"


def copy_model(storage: Storage, directory: str, model: ModelBundle) -> str:
    """Atomically copy `model` to `directory` on `storage`, and return the path to load it by."""
    if not storage.exists(directory):
        staged = f"{directory}.{uuid4().hex}.draft"
        for name, content in model.read_files().items():
            with storage.create_file(f"{staged}/{name}") as file:
                file.write(content)
        storage.rename_paths({staged: directory})
    return storage.resolve_path(directory)


class ModelReloader:
    """Pins a validated copy of the result of `load` on `storage`, where no writer can change it."""

    def __init__(self, storage: Storage, load: Callable[[], ModelBundle]) -> None:
        self._storage, self._load_model = storage, load
        self.current_model = self._pin_model(load())
        self._last_version = self._last_failure = self.current_model.version

    def get_model_path(self, model: ModelBundle) -> str:
        """Return the path by which executors load `model`, the current or the previous model."""
        return self._storage.resolve_path(f"{_PINNED_DIRECTORY}/{model.version}")

    def reload_if_changed(self) -> None:
        """Switch to a version that two consecutive calls have seen. Log an invalid one once."""
        version, current_version = "", self.current_model.version
        try:
            model = self._load_model()
            version = model.version
            is_stable = version == self._last_version
            self._last_version = version
            if is_stable and version not in (current_version, self._last_failure):
                self.current_model = self._pin_model(model, previous_version=current_version)
                log.info("Now scoring with model %s.", self.current_model.version)
        except (TocsinError, OSError) as error:
            if self._last_failure != (failure := version or str(error)):
                self._last_failure = failure
                log.warning("Keeping model %s: %s", current_version, error)

    def _pin_model(self, model: ModelBundle, previous_version: str = "") -> ModelBundle:
        path = copy_model(self._storage, f"{_PINNED_DIRECTORY}/{model.version}", model)
        pinned = load_model(path)
        if previous_version:
            load_classifier(pinned).score_texts(to_string_array(["probe"]))
            EventDetector(pinned)
        for name in self._storage.list_directory(_PINNED_DIRECTORY):
            if name not in (model.version, previous_version):
                self._storage.remove_path(f"{_PINNED_DIRECTORY}/{name}")
        return pinned
