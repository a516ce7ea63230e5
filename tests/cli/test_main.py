import subprocess
import sys

import pytest

HELP_SCRIPT = """
import sys
from contextlib import suppress
from tocsin.cli.main import main
with suppress(SystemExit):
    main([sys.argv[1], "--help"])
sys.exit(", ".join({"numpy", "pyarrow"} & sys.modules.keys()) or None)
"""


@pytest.mark.parametrize("command", ["evaluate", "run", "stream", "train"])
def test_help_imports_no_numeric_library(command):
    process = subprocess.run([sys.executable, "-c", HELP_SCRIPT, command], capture_output=True)
    assert (process.returncode, process.stderr) == (0, b"")
    assert process.stdout.startswith(b"usage: tocsin")
