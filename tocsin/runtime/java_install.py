"""Finds a JDK for Spark: the machine's own if it is JAVA_VERSION, else one from conda-forge."""

import asyncio
import logging
import os
import re
import shutil
import sys
from pathlib import Path

from filelock import FileLock
from platformdirs import user_data_path

from tocsin.errors import TocsinError

JAVA_VERSION = 25
JAVA_CONDA_PACKAGE = f"openjdk {JAVA_VERSION}.*"
# Spark's class data sharing archive, which `tocsin prepare` writes. A JVM ignores a stale one.
CLASS_ARCHIVE_PATH = Path(sys.prefix, "share", "tocsin", "spark.jsa")
_VERSION_LINE = re.compile(rb'JAVA_VERSION="%d(?!\d)' % JAVA_VERSION)

log = logging.getLogger(__name__)


def find_or_install_java() -> Path:
    """Return the JAVA_HOME to use. Raises TocsinError if there is none and the download fails."""
    candidates = [Path(os.environ["JAVA_HOME"])] if os.environ.get("JAVA_HOME") else []
    if executable := shutil.which("java"):
        candidates.append(Path(executable).resolve().parent.parent)
    for java_home in candidates:
        release_path = java_home / "release"
        if release_path.is_file() and _VERSION_LINE.search(release_path.read_bytes()):
            return java_home
    prefix = user_data_path("tocsin") / f"java-{JAVA_VERSION}"
    advice = "Install it and set JAVA_HOME."
    ensure_conda_packages(prefix, f"Java {JAVA_VERSION}", [JAVA_CONDA_PACKAGE], advice)
    return prefix / "lib" / "jvm"


def ensure_conda_packages(prefix: Path, label: str, packages: list[str], advice: str) -> None:
    """Install `packages` in `prefix` once. Raises TocsinError, with `label` and `advice`."""

    async def install_packages() -> None:
        import rattler

        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], packages, virtual_packages=machine)
        await rattler.install(records, prefix, show_progress=False)

    prefix.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{prefix}.lock"):
        if not (marker_path := prefix / "installed").exists():
            log.info("Installing %s, once, in %s", label, prefix)
            try:
                asyncio.run(install_packages())
            except Exception as error:  # rattler's errors share no narrower base class.
                raise TocsinError(f"{label} could not be downloaded ({error}). {advice}") from error
            marker_path.touch()
