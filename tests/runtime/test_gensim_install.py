"""Runs the real pip and compiler on a small wheel, with a local directory as the package index."""

import os
import subprocess
import sys
import sysconfig
import zipfile

import pytest

pytestmark = pytest.mark.slow

C_SOURCE = """
#include <Python.h>
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "inner", "compiled here"};
PyMODINIT_FUNC PyInit_inner(void) { return PyModuleDef_Init(&module); }
"""
IMPORT_SCRIPT = """
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.prefix = sys.argv[1]
from tocsin.runtime.gensim_install import ensure_gensim_installed
ensure_gensim_installed()
from gensim.models import inner
print(inner.__doc__)
"""


@pytest.fixture
def extra_module_count():
    return 0


@pytest.fixture
def start_import(tmp_path, extra_module_count):
    files = {
        **{f"gensim/other{index}.c": "" for index in range(extra_module_count)},
        "gensim/__init__.py": "",
        "gensim/models/inner.c": C_SOURCE,
        "gensim/models/inner.so": "for another Python",
        "gensim/test/__init__.py": "",
        "gensim-4.4.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: gensim\nVersion: 4.4.0\n",
        "gensim-4.4.0.dist-info/WHEEL": "Wheel-Version: 1.0\n",
        "gensim-4.4.0.dist-info/RECORD": "",
    }
    platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
    with zipfile.ZipFile(tmp_path / f"gensim-4.4.0-cp313-cp313-{platform}.whl", "w") as wheel:
        for name, content in files.items():
            wheel.writestr(name, content)
    prefix = tmp_path / "an environment"
    prefix.mkdir()

    def start_process(**variables):
        pip_variables = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": tmp_path.as_uri()}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [sys.executable, "-c", IMPORT_SCRIPT, prefix]
        return subprocess.Popen(command, env=os.environ | pip_variables | variables, **pipes)

    return start_process


def test_concurrent_first_imports_succeed_and_later_import_reuses_build(start_import):
    for process in [start_import(), start_import()]:
        assert process.communicate() == ("compiled here\n", "")
    assert start_import(PIP_FIND_LINKS="", CC="false").communicate() == ("compiled here\n", "")


@pytest.mark.parametrize(
    ("variables", "cause"),
    [({"PIP_FIND_LINKS": ""}, "No matching distribution"), ({"CC": "no-such-cc"}, "the compiler")],
)
def test_failed_build_reports_cause_and_leaves_no_files(start_import, tmp_path, variables, cause):
    message = start_import(**variables).communicate()[1].splitlines()[-1]
    assert "TocsinError: gensim could not be built" in message
    assert cause in message
    assert [path.suffix for path in tmp_path.glob("*/share/tocsin/*")] in ([], [".lock"])


@pytest.mark.parametrize("extra_module_count", [500])
def test_sigint_stops_build_before_remaining_modules(start_import, tmp_path, extra_module_count):
    script = '#!/bin/sh\necho >> "$0.calls"\nmkdir "$0.once" && kill -INT $PPID\nexit 1'
    compiler = tmp_path / "cc"
    compiler.write_text(script)
    compiler.chmod(0o700)
    assert "KeyboardInterrupt" in start_import(CC=str(compiler)).communicate()[1]
    assert len((tmp_path / "cc.calls").read_text()) < extra_module_count
