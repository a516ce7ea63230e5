"""Builds gensim from the C sources in its wheel, since it has no wheel for Python after 3.13.

The older C sources in its sdist do not compile on those versions, so it cannot be a requirement.
"""

import logging
import os
import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from platformdirs import user_data_path

from tocsin.errors import TocsinError
from tocsin.storage.atomic_write import create_directory_atomically

_VERSION, _WHEEL_PYTHON = "4.4.0", "3.13"

log = logging.getLogger(__name__)


def ensure_gensim_installed() -> None:
    """Make gensim importable, building it once if needed. Raises TocsinError if that fails."""
    if not find_spec("gensim") and (failure := _try_install_gensim()):
        raise TocsinError(
            f"gensim could not be built ({failure}). That needs the package index, a C and C++ "
            "compiler and Python's headers. With those, run `tocsin prepare`."
        )


@cache  # Otherwise a server with no network would retry on every request.
def _try_install_gensim() -> str | None:
    """Add the build to `sys.path` and return None, or return the error message."""
    name = f"gensim-{_VERSION}-{sysconfig.get_config_var('SOABI')}"
    directory = Path(sys.prefix, "share", "tocsin", name)
    if not (directory.exists() or os.access(sys.prefix, os.W_OK)):
        directory = user_data_path("tocsin") / name
    try:
        if not directory.exists():
            _build_gensim(directory)
    except (TocsinError, OSError) as error:
        return str(error)
    sys.path.append(str(directory))
    return None


def _build_gensim(directory: Path) -> None:
    with FileLock(f"{directory}.lock"):
        if not directory.exists():
            log.info("Building gensim, once, in %s", directory)
            with create_directory_atomically(directory) as staging_directory:
                _download_wheel(staging_directory)
                _compile_extensions(staging_directory)


def _download_wheel(directory: Path) -> None:
    pip = [sys.executable, "-P", "-m", "pip", "install", "--disable-pip-version-check", "--quiet"]
    pip += ["--no-input", "--no-user", "--no-deps", "--only-binary=:all:"]
    pip += [f"--target={directory}", f"--python-version={_WHEEL_PYTHON}", f"gensim=={_VERSION}"]
    result = subprocess.run(pip, capture_output=True, text=True, errors="replace")
    if result.returncode:
        raise TocsinError("pip: " + result.stderr.strip().rpartition("\n")[2])
    shutil.rmtree(directory / "gensim" / "test")
    for library in list(directory.rglob("*.so")):
        library.unlink()


def _compile_extensions(directory: Path) -> None:
    from setuptools import Distribution, Extension, errors

    modules = [
        Extension(
            ".".join(source.relative_to(directory).with_suffix("").parts),
            [source],
            include_dirs=[np.get_include()],
            extra_compile_args=["-g0", "-w"],
        )
        for source in (*directory.rglob("*.c"), *directory.rglob("*.cpp"))
    ]
    build: Any = Distribution({"ext_modules": modules}).get_command_obj("build_ext")
    build.build_lib, build.build_temp = str(directory), str(directory / "objects")
    try:
        with ThreadPoolExecutor(os.process_cpu_count()) as pool:
            # Unlike `build.parallel`, this starts no further module after Ctrl-C or a failure.
            build.build_extensions = lambda: list(pool.map(build.build_extension, modules))
            build.ensure_finalized()
            build.run()
    except (errors.BaseError, errors.CCompilerError) as error:
        raise TocsinError("the compiler is missing, or failed") from error
    shutil.rmtree(directory / "objects")
