"""User-facing errors. A message names the file or parameter, the cause and the fix."""


class TocsinError(Exception):
    """An operation failed for a reason that the user can fix. The exit status is 1."""


class UsageError(TocsinError):
    """An argument or a setting is invalid. The exit status is 2."""


def check_format_version(version: int, supported_version: int, path: object, kind: str) -> None:
    """Raise TocsinError if the `kind` of data at `path` has `version` > `supported_version`."""
    if version > supported_version:
        raise TocsinError(f"{path}: a newer tocsin wrote this {kind}. Upgrade to open it.")
