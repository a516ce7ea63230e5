"""Resolves `env:NAME` and `file:PATH` references, which keep secrets out of `tocsin.toml`."""

import os
from pathlib import Path

from tocsin.errors import UsageError


def resolve_secret(value: str, key: str) -> str:
    """Dereference the `value` of setting `key`. Raises UsageError, which omits the secret."""
    scheme, _, target = value.partition(":")
    if scheme == "env":
        value = os.environ.get(target, "")
        if not value.strip():
            raise UsageError(f"{key}: set the environment variable {target}.")
    elif scheme == "file":
        try:
            value = Path(target).expanduser().read_text(encoding="utf-8-sig")
        except (OSError, UnicodeError) as error:
            raise UsageError(f"{key}: cannot read {target} as UTF-8 text.") from error
    value = value.strip()
    if not value or not value.isprintable():
        raise UsageError(f"{key}: the value must be one line of text.")
    return value
