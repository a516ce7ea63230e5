import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

IMPORT_SCRIPT = """
import os
from tocsin.runtime.tensorflow_loader import _suppress_startup_messages, keras, tf

print(keras.backend.backend(), len(tf.config.list_physical_devices("GPU")))
with _suppress_startup_messages():
    os.write(2, b"a real error\\n")
"""


@pytest.fixture(scope="module")
def import_result(tmp_path_factory):
    """Run IMPORT_SCRIPT with `nvidia-smi` on the PATH and KERAS_BACKEND set to torch."""
    bin_directory = tmp_path_factory.mktemp("bin")
    (bin_directory / "nvidia-smi").touch(0o755)
    environment = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "2", "TF_ENABLE_ONEDNN_OPTS": "1"}
    environment |= {"KERAS_BACKEND": "torch", "PATH": f"{bin_directory}:{os.environ['PATH']}"}
    del environment["CUDA_VISIBLE_DEVICES"]
    result = subprocess.run(
        [sys.executable, "-c", IMPORT_SCRIPT], capture_output=True, env=environment
    )
    assert result.returncode == 0, result.stderr
    return result


def test_startup_messages_are_suppressed_and_other_stderr_is_forwarded(import_result):
    assert b"oneDNN" not in import_result.stderr
    assert import_result.stderr.endswith(b"a real error\n")


def test_keras_backend_is_forced_to_tensorflow(import_result):
    assert import_result.stdout.startswith(b"tensorflow")


def test_driver_without_usable_gpu_logs_warning(import_result):
    assert (b"tocsin[gpu]" in import_result.stderr) == import_result.stdout.endswith(b" 0\n")
