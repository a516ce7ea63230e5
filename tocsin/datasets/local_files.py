"""Finds and reads the files in the data directory."""

import gzip
from pathlib import Path

from tocsin.errors import UsageError


def find_dataset_files(directory: Path, pattern: str) -> list[Path]:
    """Return the files in `directory` that match `pattern`. Raises UsageError if there are none."""
    if files := sorted(directory.glob(pattern)):
        return files
    advice = "Set the data directory with --data. `tocsin data fetch` downloads the public sets"
    raise UsageError(f"{directory}: no {pattern} here. {advice}.")


def read_dataset_file(file: Path) -> bytes:
    """Return the content of `file`, decompressed if its suffix is .gz."""
    return gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
