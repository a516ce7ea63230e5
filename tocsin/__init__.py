"""Detects earthquakes, floods and fires from social posts, in seconds."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tocsin.api import classify, detect, discover, locate, read_posts, sql

__all__ = ["classify", "detect", "discover", "locate", "read_posts", "sql"]


def __getattr__(name: str) -> object:
    # Imported lazily, so that `tocsin --help` imports neither Arrow nor Numba.
    if name in __all__:
        return getattr(import_module("tocsin.api"), name)
    raise AttributeError(f"module 'tocsin' has no attribute '{name}'")
