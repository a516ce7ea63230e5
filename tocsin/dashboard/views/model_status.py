"""The serving model, its metrics and labels, and the drift of the posts."""

from functools import partial

import pyarrow.compute as pc

from tocsin.columnar.conversion import to_numpy
from tocsin.dashboard import JsonObject
from tocsin.dashboard.context import ViewContext
from tocsin.dashboard.queries import aggregations, post_lookup
from tocsin.dashboard.queries.deadlines import Deadline
from tocsin.dashboard.queries.file_cache import CachedSnapshot
from tocsin.drift import metrics_history
from tocsin.model_bundle import ModelBundle, load_model
from tocsin.retraining.model_registry import compute_min_labels, read_request_reason
from tocsin.timestamps import MICROS_PER_DAY, TimeRange
from tocsin.warehouse import data_files
from tocsin.warehouse.table_definitions import COUNTS, LABELS, POSTS

_MAX_DAYS = 90


def get_model_status(context: ViewContext, deadline: Deadline) -> JsonObject:
    """Return the body of /api/model, whose `scores` are None if they miss `deadline`."""
    model, store, cache = context.get_current_model(), context.store, context.response_cache
    decisions = context.model_registry.list_decisions()
    label_files, days = tuple(store.list_files(LABELS)), tuple(store.list_days(POSTS))
    version = label_files, days, context.file_cache.list_pending_tombstones()
    # Retraining cannot use the label of a deleted or expired post.
    find_orphans = partial(context.read_with_retry, post_lookup.find_orphaned_label_keys)
    orphaned_keys = cache.get_or_compute("orphans", version, find_orphans, deadline)
    all_labels = context.read_with_retry(post_lookup.get_effective_labels)
    labels = [label for key, label in all_labels.items() if key not in (orphaned_keys or ())]
    evaluate = partial(_evaluate_model, context, model)
    scores = cache.get_or_compute(("scores", model.version), label_files, evaluate, deadline)
    trained_revision = max([0, *(decision.max_label_revision for decision in decisions)])
    return {
        "version": model.version,
        "shipped": model.version == load_model().version,
        "topics": model.topics,
        "decisions": decisions,
        "labels": {
            "posts": len(labels),
            "new": sum(label["revision"] > trained_revision for label in labels),
            "needed": compute_min_labels(store.storage, context.settings.retrain.min_labels),
        },
        "retraining_requested": read_request_reason(store.storage),
        "days": context.read_with_retry(_read_daily_counts),
        "drift": metrics_history.read_weekly_metrics(store.storage),
        "scores": None if orphaned_keys is None else scores,
    }


def _evaluate_model(context: ViewContext, model: ModelBundle) -> list[JsonObject]:
    from tocsin.retraining import model_metrics  # imports pandas, which takes a second

    retrained = model.version != context.model_registry.load_base_model().version
    return [
        *model_metrics.evaluate_on_corpus(model),
        *model_metrics.evaluate_on_labels(model, context.warehouse, retrained=retrained),
    ]


def _read_daily_counts(snapshot: CachedSnapshot) -> list[JsonObject]:
    records = []
    for day in snapshot.tables.list_days(COUNTS)[-_MAX_DAYS:]:
        time_range = TimeRange(day * MICROS_PER_DAY, (day + 1) * MICROS_PER_DAY - 1)
        counts, _ = aggregations.read_latest_revisions(snapshot, COUNTS, time_range, None)
        post_counts, related = to_numpy(counts["posts"]), to_numpy(counts["topic"].is_valid())
        if post_counts.any():
            versions = counts["model_version"].take(pc.sort_indices(counts["minute"]))
            record = {
                "day": data_files.epoch_day_to_iso(day),
                "posts": int(post_counts.sum()),
                "related": int(post_counts[related].sum()),
                "firsthand": int(to_numpy(counts["firsthand"])[related].sum()),
                "model_version": pc.last(versions).as_py(),
            }
            records.append(record)
    return records
