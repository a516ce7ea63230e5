"""Imports Keras and TensorFlow without the startup messages that no setting disables.

Disabling oneDNN would suppress them too, but it changes the trained weights.
"""

import logging
import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile

log = logging.getLogger(__name__)

_STDERR_FD = 2
_STARTUP_MESSAGE = re.compile(
    rb"oneDNN custom operations are on|before absl::InitializeLog"
    rb"|failed call to cuInit|Source Location Trace|cuda_status\.cc|^$"  # On a machine with no GPU.
)


@contextmanager
def _suppress_startup_messages() -> Iterator[None]:
    """Capture stderr, including native code's, and forward every line but a _STARTUP_MESSAGE."""
    sys.stderr.flush()
    with TemporaryFile() as captured, os.fdopen(os.dup(_STDERR_FD), "wb") as stderr:
        os.dup2(captured.fileno(), _STDERR_FD)
        try:
            yield
        finally:
            os.dup2(stderr.fileno(), _STDERR_FD)
            captured.seek(0)
            stderr.writelines(line for line in captured if not _STARTUP_MESSAGE.search(line))


os.environ["KERAS_BACKEND"] = "tensorflow"  # Overrides the machine's default.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # Or it reserves all GPU memory.

with _suppress_startup_messages():
    import keras
    import tensorflow as tf
    from keras import layers, ops

    _GPUS = tf.config.list_physical_devices("GPU")

if _GPUS:
    log.info("Using the GPU.")
elif shutil.which("nvidia-smi") and "CUDA_VISIBLE_DEVICES" not in os.environ:
    log.warning(
        "Using the CPU: NVIDIA's driver is installed, but TensorFlow finds no GPU. "
        "If CUDA's libraries are missing, pip install 'tocsin[gpu]' adds them."
    )

__all__ = ["keras", "layers", "ops", "tf"]
