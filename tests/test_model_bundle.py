import pickle

import numpy as np
import pyarrow as pa
import pytest

from tests.support.released_homes import ARCHIVES, unpack_released_home
from tocsin.detection.rate_forecaster import FORECASTER_FILE_NAME as FORECASTER
from tocsin.detection.rate_forecaster import load_forecaster
from tocsin.errors import TocsinError, UsageError
from tocsin.filtering.classifier_loader import load_classifier
from tocsin.filtering.cnn_inference import load_folded_cnn
from tocsin.model_bundle import (
    DEFAULT_MODEL_DIRECTORY,
    GENERAL_CNN_FILE,
    MANIFEST_FILE,
    load_model,
    save_model,
)


def test_the_shipped_models_total_under_25_mb():
    assert sum(file.stat().st_size for file in DEFAULT_MODEL_DIRECTORY.iterdir()) < 25e6


def test_version_depends_on_the_content_and_not_the_directory(tmp_path):
    shipped = load_model()
    assert save_model(tmp_path / "copy", shipped, {}).version == shipped.version
    assert save_model(tmp_path / "copy", shipped, {"more.json": b"{}"}).version != shipped.version


def test_save_model_rejects_a_directory_with_other_files(tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(UsageError, match="in use"):
        save_model(tmp_path, load_model(), {})
    assert [file.name for file in tmp_path.iterdir()] == ["thesis.txt"]


def test_newer_format_version_raises(tmp_path):
    (tmp_path / MANIFEST_FILE).write_text('{"format": 999}')
    with pytest.raises(TocsinError, match="newer tocsin"):
        load_model(tmp_path)


@pytest.mark.parametrize("name", [GENERAL_CNN_FILE, FORECASTER])
@pytest.mark.parametrize("is_array", [True, False], ids=["as an array", "as the file"])
def test_pickle_in_a_model_is_not_executed(tmp_path, name, is_array):
    class MarkerFilePickle:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    (tmp_path / MANIFEST_FILE).write_text('{"format": 1}')
    (tmp_path / name).write_bytes(pickle.dumps(MarkerFilePickle()))
    if is_array:
        np.savez(
            tmp_path / name,
            words=np.array([MarkerFilePickle()]),
            lstm0_in=np.array([MarkerFilePickle()]),
        )
    model = load_model(tmp_path)
    with pytest.raises(TocsinError, match=f"{name}: the .* is damaged"):
        _ = load_classifier(model) if name == GENERAL_CNN_FILE else load_forecaster(model)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "array", "corrupt_array"),
    [
        (GENERAL_CNN_FILE, "words", lambda words: np.tile(words, 2)),
        (GENERAL_CNN_FILE, "words", lambda words: np.append(words[:-2], words[[-1, -1]])),
        (GENERAL_CNN_FILE, "alphabet", lambda alphabet: alphabet[:50]),
        (GENERAL_CNN_FILE, "alphabet", lambda alphabet: np.full_like(alphabet, ord(" ") << 3 | 2)),
        (GENERAL_CNN_FILE, "biases", lambda biases: biases[:0]),
        (GENERAL_CNN_FILE, "head", np.transpose),
        (GENERAL_CNN_FILE, "head_bias", lambda biases: biases * np.nan),
        (GENERAL_CNN_FILE, "topics", lambda topics: topics[:-1]),
        (GENERAL_CNN_FILE, "kernel/0", lambda kernel: kernel[0]),
        (FORECASTER, "output", np.transpose),
        (FORECASTER, "output_bias", lambda biases: biases * np.nan),
    ],
)
def test_inconsistent_arrays_raise_before_a_kernel_reads_them(tmp_path, name, array, corrupt_array):
    home, *_ = unpack_released_home(ARCHIVES[0], tmp_path)
    (file,) = home.glob(f"warehouse/_versions/*/{name}")
    with np.load(file) as stored:
        arrays = dict(stored)
    np.savez(file, **arrays | {array: corrupt_array(arrays[array])})
    model = load_model(file.parent)
    with pytest.raises(TocsinError, match=f"{name}: the .* is damaged"):
        _ = load_classifier(model) if name == GENERAL_CNN_FILE else load_forecaster(model)


@pytest.mark.slow
def test_corrupt_cache_is_rebuilt(tmp_path, monkeypatch):
    def compute_logits():
        cnn = load_folded_cnn(DEFAULT_MODEL_DIRECTORY / GENERAL_CNN_FILE)
        return cnn.compute_logits(cnn.vocabulary.tokenize(pa.array(["earthquake!"]))).tolist()

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    expected = compute_logits()
    (table,) = tmp_path.rglob("table.npy")
    table.write_bytes(table.read_bytes()[:1000])
    assert compute_logits() == expected
    assert table.stat().st_size > 1000
