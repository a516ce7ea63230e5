import json

from tocsin.model_bundle import MANIFEST_FILE, load_model, save_model
from tocsin.retraining.model_reloader import ModelReloader


def test_new_version_is_loaded_and_corrupt_version_is_ignored(home, tmp_path, caplog):
    directory = save_model(tmp_path / "model", load_model(), {}).directory
    reloader = ModelReloader(home.store.storage, lambda: load_model(directory))
    first = reloader.current_model
    manifest = json.loads((directory / MANIFEST_FILE).read_text()) | {"note": "retrained"}
    second = save_model(directory, first, {MANIFEST_FILE: json.dumps(manifest).encode()})
    reloader.reload_if_changed()
    assert reloader.current_model == first, "the copy may be incomplete"
    reloader.reload_if_changed()
    assert reloader.current_model.version == second.version != first.version

    (directory / "filter.npz").write_bytes(b"truncated")
    for _ in range(4):
        reloader.reload_if_changed()
    assert reloader.current_model.version == second.version
    assert reloader.current_model.topics == first.topics
    assert caplog.text.count("Keeping model") == 1
