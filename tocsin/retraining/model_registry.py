"""The model registry: every promoted version, and the log of promotion decisions."""

from datetime import UTC, datetime
from math import ceil
from typing import Literal

import msgspec

from tocsin.errors import TocsinError, UsageError
from tocsin.model_bundle import ModelBundle, load_model
from tocsin.retraining.model_reloader import copy_model
from tocsin.storage.protocol import Storage
from tocsin.warehouse.table_store import WAREHOUSE_DIRECTORY, TableStore

REGISTRY_DIRECTORY = f"{WAREHOUSE_DIRECTORY}/_versions"
SHIPPED_VERSION = "shipped"
_LOG_FILE = f"{REGISTRY_DIRECTORY}/log.json"
_REQUEST_FILE = f"{REGISTRY_DIRECTORY}/request.txt"
_MIN_LABELS_DIVISOR = 10  # With a pending request, a tenth of the labels suffices.


class PromotionDecision(msgspec.Struct, frozen=True, kw_only=True):
    """An entry of the log. The warehouse's format version covers it."""

    decided_at: datetime = msgspec.field(default_factory=lambda: datetime.now(UTC), name="at")
    action: Literal["promoted", "rejected", "rolled back"]
    version: str
    parent_version: str = msgspec.field(name="parent")  # the baseline, or the rollback's target
    base_version: str = msgspec.field(default=SHIPPED_VERSION, name="root")
    max_label_revision: int = msgspec.field(default=0, name="labels_through")  # in its training
    reasons: tuple[str, ...] = ()


class ModelRegistry:
    """The versions in `store` that descend from the model at `base_path`, or the shipped one.

    So a newly configured model takes precedence, and an upgrade of tocsin replaces no promotion.
    """

    def __init__(self, store: TableStore, base_path: str | None = None) -> None:
        self._store, self._storage, self._base_path = store, store.storage, base_path
        self._base_version = load_model(base_path).version if base_path else SHIPPED_VERSION

    def load_base_model(self) -> ModelBundle:
        """Return the model that serves when none is promoted."""
        return load_model(self._base_path)

    def load_serving_model(self) -> ModelBundle:
        """Return the last promoted model that was not rolled back, or else the base model."""
        return self._load_last_version(self._list_promoted_versions())

    def load_version(self, version: str) -> ModelBundle:
        """Return the model `version`. Raises UsageError if it is not stored."""
        if not version.isalnum() or not self._storage.exists(f"{REGISTRY_DIRECTORY}/{version}"):
            raise UsageError(f'no model "{version}" is stored. `tocsin models list` shows them.')
        return load_model(self._storage.resolve_path(f"{REGISTRY_DIRECTORY}/{version}"))

    def list_decisions(self) -> list[PromotionDecision]:
        """Return the decisions on descendants of the base model, oldest first."""
        return [entry for entry in self._read_log() if entry.base_version == self._base_version]

    def record_decision(self, decision: PromotionDecision, candidate: ModelBundle) -> None:
        """Store `candidate`, log `decision`, and delete the earlier rejected versions.

        Raises TocsinError if `decision.parent_version` no longer serves.
        """
        with self._store.acquire_lock("versions"):
            if (serving := self.load_serving_model().version) != decision.parent_version:
                raise TocsinError(f"model {serving} took over meanwhile. Run this again.")
            copy_model(self._storage, f"{REGISTRY_DIRECTORY}/{candidate.version}", candidate)
            self._append_decision(decision)
            promoted = {entry.version for entry in self._read_log() if entry.action == "promoted"}
            for name in set(self._storage.list_directory(REGISTRY_DIRECTORY)) - promoted:
                # A killed writer leaves a ".draft".
                if name != candidate.version and (name.isalnum() or name.endswith(".draft")):
                    self._storage.remove_path(f"{REGISTRY_DIRECTORY}/{name}")

    def roll_back_promotion(self) -> ModelBundle:
        """Undo the last promotion and return the serving model. Raises UsageError if none."""
        with self._store.acquire_lock("versions"):
            if not (promoted := self._list_promoted_versions()):
                raise UsageError("no version is promoted, so there is nothing to roll back.")
            restored = self._load_last_version(promoted[:-1])
            decision = PromotionDecision(
                action="rolled back", version=promoted[-1], parent_version=restored.version
            )
            self._append_decision(decision)
        return restored

    def _load_last_version(self, versions: list[str]) -> ModelBundle:
        return self.load_version(versions[-1]) if versions else self.load_base_model()

    def _list_promoted_versions(self) -> list[str]:
        versions = []
        for decision in self.list_decisions():
            if decision.action == "promoted":
                versions.append(decision.version)
            elif decision.action == "rolled back":
                versions.pop()
        return versions

    def _read_log(self) -> list[PromotionDecision]:
        content = self._storage.read_bytes(_LOG_FILE) or b"[]"
        try:
            return msgspec.json.decode(content, type=list[PromotionDecision])
        except msgspec.DecodeError as error:
            path = self._storage.resolve_path(_LOG_FILE)
            raise TocsinError(f"{path}: damaged ({error}).") from error

    def _append_decision(self, decision: PromotionDecision) -> None:
        log = self._read_log()
        log.append(msgspec.structs.replace(decision, base_version=self._base_version))
        self._storage.write_atomically(_LOG_FILE, msgspec.json.format(msgspec.json.encode(log)))


def request_retraining(storage: Storage, reason: str) -> None:
    """Record a request with `reason` on `storage`. It is pending until a candidate is gated."""
    storage.write_atomically(_REQUEST_FILE, reason.encode())


def read_request_reason(storage: Storage) -> str | None:
    """Return the reason of the request that is pending on `storage`, if any."""
    reason = storage.read_bytes(_REQUEST_FILE)
    return None if reason is None else reason.decode()


def compute_min_labels(storage: Storage, default: int) -> int:
    """Return the new labels needed to retrain: `default`, or fewer with a request on `storage`."""
    return default if read_request_reason(storage) is None else ceil(default / _MIN_LABELS_DIVISOR)


def clear_retraining_request(storage: Storage) -> None:
    """Delete any pending request on `storage`."""
    storage.remove_path(_REQUEST_FILE)
