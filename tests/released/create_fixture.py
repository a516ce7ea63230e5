"""Archives a small home written by the installed tocsin, with the contents that it reads back.

    python -m tests.released.create_fixture tests/released/NAME.tar.xz

Its stream stops in the middle of the synthetic earthquake. The shipped model is too large to
commit, so a promoted model with a vocabulary of a few words replaces it.
"""

import json
import sys
import tarfile
import tempfile
from datetime import timedelta
from pathlib import Path

import numpy as np

from tests.support.commands import (
    StreamProcess,
    make_bluesky_record,
    make_earthquake_phases,
    make_heartbeat,
    run_tocsin,
    write_jsonl,
)
from tests.support.fake_servers import wait_until
from tests.support.official_reports import make_geojson_feed, make_usgs_feature
from tests.support.released_homes import read_home_contents
from tocsin.demo.synthetic_posts import EARTHQUAKE_ONSET
from tocsin.detection.rate_forecaster import RateForecaster, load_forecaster
from tocsin.filtering.cnn_weights import CnnWeights, read_cnn
from tocsin.filtering.vocabulary import SPECIAL_TOKENS, Vocabulary
from tocsin.model_bundle import GENERAL_CNN_FILE, load_model, save_model
from tocsin.retraining.model_registry import ModelRegistry, PromotionDecision
from tocsin.warehouse import Warehouse

WORDS = ("felt", "feel", "whoa", "omg", "wow", "fuerte", "temblor")


def create_small_model(directory):
    shipped = load_model()
    general = read_cnn(shipped.directory / GENERAL_CNN_FILE)
    cnn = CnnWeights(
        Vocabulary.from_spellings({word: word for word in WORDS}, general.vocabulary.char_table),
        general.topics,
        {"known": np.float32([[0]] * len(SPECIAL_TOKENS) + [[1]] * len(WORDS))},
        [np.ones((1, 1, 1), np.float32)],
        np.zeros(1, np.float32),
        np.float32([[12] * 4 + [0] * (len(general.topics) - 1)]),
        np.full(3 + len(general.topics), -6, np.float32),
    )
    forecaster = RateForecaster([0 * array for array in load_forecaster(shipped).weights])
    files = {GENERAL_CNN_FILE: cnn.to_bytes(), "forecaster.npz": forecaster.to_bytes()}
    return save_model(directory, shipped, files)


def create_home(root):
    home, (before, onset, after) = root / "home", make_earthquake_phases()
    registry = ModelRegistry(Warehouse.open(home, create=True).store)
    model = create_small_model(root / "model")
    promotion = PromotionDecision(
        action="promoted", version=model.version, parent_version=load_model().version
    )
    registry.record_decision(promotion, model)
    (home / "tocsin.toml").write_text('[[receivers]]\nname = "desk"\ncap_folder = "cap"\n')
    early = (EARTHQUAKE_ONSET - timedelta(minutes=5)).isoformat()
    edge_cases = [
        make_bluesky_record("kept", early),
        make_bluesky_record("gone", early),
        make_bluesky_record("gone", early, None),
        make_heartbeat(early),
    ]
    with StreamProcess(home) as stream:
        for part in (before[::20], [*edge_cases, {"text": "no time"}], onset[::3]):
            stream.write_landing_file(part)
            stream.wait_until_drained()
        wait_until(lambda: any(root.rglob("cap/*.xml")))
    (root / "labels.csv").write_text(f"id,related\n{onset[0]['id']},yes\n{before[0]['id']},no\n")
    run_tocsin("label", root / "labels.csv", "--home", home)
    (root / "quakes.json").write_text(make_geojson_feed(make_usgs_feature("a", EARTHQUAKE_ONSET)))
    run_tocsin("corroborate", root / "quakes.json", "--home", home)
    run_tocsin("review", Warehouse.open(home).events()[0].id, "confirmed", "--home", home)
    write_jsonl(root / "rest.jsonl", after[::10])
    (root / "read.json").write_text(json.dumps(read_home_contents(home)))


def clear_owner(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        tarfile.open(sys.argv[1], "w:xz") as archive,
    ):
        create_home(Path(temporary_directory))
        for name in ("home", "rest.jsonl", "read.json"):
            archive.add(Path(temporary_directory, name), name, filter=clear_owner)
