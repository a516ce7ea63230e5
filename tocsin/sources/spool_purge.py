"""Purges deleted posts from the Flume spool."""

from pathlib import Path

import pyarrow as pa

from tocsin.posts import parse_json_lines
from tocsin.sources.flume_writer import SPOOL_DIRECTORY
from tocsin.storage.atomic_write import write_atomically

_DeletionKeys = set[tuple[str, str | None, str]]  # kind, platform, target


def purge_deleted_posts(home: Path, deletions: pa.Table) -> int:
    """Remove the posts that `deletions` or the spool of `home` delete, and return their count."""
    paths = list((home / SPOOL_DIRECTORY).glob("*/[!.]*.jsonl"))
    keys = _get_deletion_keys(deletions) if paths else set()
    for path in paths:
        keys |= _get_deletion_keys(parse_json_lines(_read_lines(path), SPOOL_DIRECTORY).signals)
    purged_count = 0
    for path in paths:
        lines = _read_lines(path)
        if _has_deleted_post(lines, keys):
            remaining = [line for line in lines if not _has_deleted_post([line], keys)]
            write_atomically(path, b"".join(remaining))
            purged_count += len(lines) - len(remaining)
    return purged_count


def _get_deletion_keys(signals: pa.Table) -> _DeletionKeys:
    columns = (signals[name].to_pylist() for name in ("kind", "platform", "target"))
    return set(zip(*columns, strict=True))


def _has_deleted_post(lines: list[bytes], keys: _DeletionKeys) -> bool:
    posts = parse_json_lines(lines, SPOOL_DIRECTORY).posts
    return any(
        ("delete_post", post["platform"], post["id"]) in keys
        or ("delete_author", post["platform"], post["author"]) in keys
        for post in posts.select(["platform", "id", "author"]).to_pylist()
    )


def _read_lines(path: Path) -> list[bytes]:
    try:
        return path.read_bytes().splitlines(keepends=True)
    except FileNotFoundError:  # It was forwarded to Flume after the listing.
        return []
