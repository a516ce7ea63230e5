"""Parses the posts that a user has labeled for a custom topic."""

import logging
import re
from collections.abc import Sequence

import pandas as pd

from tocsin.errors import TocsinError
from tocsin.filtering.cnn_weights import HEADS
from tocsin.posts.column_mapping import COLUMN_ALIASES

_LABEL_COLUMNS = ("label", "related", "relevant", "class", "target", "category", "topic")
_YES = ("1", "yes", "y", "true", "t", "related", "relevant", "ontopic", "positive")
_NO = ("0", "no", "n", "false", "f", "unrelated", "irrelevant", "offtopic", "negative")
_MISSING_VALUES = ["na", "n/a", "#n/a", "nan"]  # Not "none", which can be a class.

log = logging.getLogger(__name__)


def parse_labeled_posts(
    table: pd.DataFrame,
    topic: str,
    text_column: str | None = None,
    label_column: str | None = None,
    positive_labels: Sequence[str] = (),
) -> pd.DataFrame:
    """Return `text` and HEADS for the rows of `table`, all strings, that have a text and a label.

    `informative` and `firsthand` default to `related`. Raises TocsinError if `text_column` or
    `label_column` is not found, or if neither `positive_labels` nor `topic` resolves the labels.
    """
    text = _find_column(table, "text", text_column, COLUMN_ALIASES["text"].split())
    labels = _find_column(table, "label", label_column, [*_LABEL_COLUMNS, topic])
    related = _parse_labels(labels, positive_labels, topic)
    posts = pd.DataFrame({"text": text, "related": related})
    for head in HEADS[1:]:
        columns = [name for name in table if _normalize_name(name) == head and name != labels.name]
        posts[head] = _parse_labels(table[columns[0]]) if columns else related
    usable = related.notna() & (text.fillna("").str.strip() != "")
    if not usable.all():
        log.info("Skipped %d rows that have no text or no label.", (~usable).sum())
    return posts[usable].reset_index(drop=True)


def _find_column(table: pd.DataFrame, role: str, name: str | None, aliases: list[str]) -> pd.Series:
    columns = {_normalize_name(column): str(column) for column in table}
    for candidate in map(_normalize_name, [name] if name else aliases):
        if candidate in columns:
            return table[columns[candidate]]
    available = _format_names(list(table))
    raise TocsinError(f"no {role} column among {available}. Name it with --{role}-column.")


def _parse_labels(raw: pd.Series, positive: Sequence[str] = (), topic: str = "") -> pd.Series:
    labels = raw.fillna("").map(_normalize_name).replace(_MISSING_VALUES, "")
    # In a column of classes, such as "outage" and "other", the positive one is the topic's name.
    classes = {*map(_normalize_name, positive)} or {_normalize_name(topic)} & {*labels} - {""}
    actual = _format_names(raw[labels != ""].unique().tolist())
    if missing := sorted(classes - {*labels}):
        raise TocsinError(f'no row of "{raw.name}" is {_format_names(missing)}: it has {actual}.')
    if not classes and not labels.isin([*_YES, *_NO, ""]).all():
        advice = "Write yes and no, or name the topic's labels with --positive."
        raise TocsinError(f'"{raw.name}" has {actual}. {advice}')
    return labels.isin(classes or _YES).astype(float).mask(labels == "")


def _normalize_name(name: str) -> str:
    return re.sub(r"[\s_]+|(?<=\w)-", "", re.sub(r"[.,]0+$", "", name.strip().casefold()))


def _format_names(names: Sequence[str]) -> str:
    return ", ".join(f'"{name[:40]}"' for name in names[:8]) + (", …" if len(names) > 8 else "")
