"""The retraining workflow: train a candidate, run the promotion gate, and log the decision."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from tocsin.config.settings import Settings
from tocsin.filtering.cnn_weights import HEADS
from tocsin.model_bundle import ModelBundle
from tocsin.retraining import model_registry, promotion_gate
from tocsin.retraining.model_registry import ModelRegistry, PromotionDecision
from tocsin.retraining.post_history import PostHistory
from tocsin.timestamps import datetime_to_micros
from tocsin.warehouse import Warehouse, labels

log = logging.getLogger(__name__)


@contextmanager
def open_model_promoter(warehouse: Warehouse, settings: Settings) -> Iterator[ModelPromoter]:
    """Yield a promoter for `warehouse` and `settings`, while holding the lock `retrain`."""
    with warehouse.store.acquire_lock("retrain"):
        yield ModelPromoter(warehouse, settings)


class ModelPromoter:
    """One attempt to replace `serving_model`. Get it from `open_model_promoter`."""

    def __init__(self, warehouse: Warehouse, settings: Settings) -> None:
        self._storage, self._settings = warehouse.storage, settings.retrain
        self._registry = ModelRegistry(warehouse.store, settings.model)
        self.serving_model = self._registry.load_serving_model()
        self._history = PostHistory(warehouse, settings.detection, settings.retrain.history_days)
        posts = labels.read_labeled_posts(warehouse).to_pandas()
        self._labeled = posts.astype(dict.fromkeys(HEADS, float))

    def retrain_and_promote(
        self, min_labels: int | None, until: datetime | None, seed: int
    ) -> PromotionDecision | None:
        """Train with `seed` on the labels recorded by `until`, if at least `min_labels` are new.

        Otherwise return None, so a rerun, or a run for a past time, undoes no rollback.
        """
        if min_labels is None:
            min_labels = model_registry.compute_min_labels(self._storage, self._settings.min_labels)
        labeled = self._labeled
        if until:
            labeled = labeled[labeled["revision"] <= datetime_to_micros(until)]
        used_revision = max([0, *(d.max_label_revision for d in self._registry.list_decisions())])
        new_count = int((labeled["revision"] > used_revision).sum())
        examples, _ = promotion_gate.split_train_test(labeled)
        if new_count < min_labels:
            log.info("Skipped: %d posts have a new label, fewer than %d.", new_count, min_labels)
            return None
        if examples.empty:
            log.info("Skipped: there is no label to train on. `tocsin label` adds some.")
            return None

        from tocsin.retraining.candidate_training import train_candidate

        with tempfile.TemporaryDirectory(prefix="tocsin-") as temporary_directory:
            path = Path(temporary_directory, "model")
            candidate = train_candidate(self.serving_model, examples, self._history, path, seed)
            decision = self.promote_or_reject(candidate, int(labeled["revision"].max()))
        model_registry.clear_retraining_request(self._storage)
        return decision

    def promote_or_reject(
        self, candidate: ModelBundle, max_label_revision: int = 0, force: bool = False
    ) -> PromotionDecision:
        """Promote `candidate`, trained up to `max_label_revision`, if it passes or by `force`."""
        baselines = self.serving_model, self._registry.load_base_model()
        reasons = promotion_gate.list_rejection_reasons(
            candidate, *baselines, self._labeled, self._history, self._settings.tolerance
        )
        decision = PromotionDecision(
            action="rejected" if reasons and not force else "promoted",
            version=candidate.version,
            parent_version=self.serving_model.version,
            max_label_revision=max_label_revision,
            reasons=tuple(reasons),
        )
        self._registry.record_decision(decision, candidate)
        for reason in reasons:
            log.info("Failed check: %r", reason)
        log.info("Model %s is %s.", candidate.version, decision.action)
        return decision
