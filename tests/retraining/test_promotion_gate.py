import json
from dataclasses import replace

import pandas as pd
import pytest
from msgspec import structs

from tests.support.commands import make_earthquake_posts
from tests.support.warehouse_builder import WarehouseBuilder
from tocsin.cli.main import main
from tocsin.filtering.cnn_weights import read_cnn
from tocsin.model_bundle import GENERAL_CNN_FILE, load_model, save_model
from tocsin.retraining.model_registry import ModelRegistry, request_retraining
from tocsin.retraining.promotion_gate import describe_alert_regressions, split_train_test

NO_LABELS = pd.DataFrame({"post_key": [], "related": [], "firsthand": []})


@pytest.fixture
def home(tmp_path):
    home = WarehouseBuilder(tmp_path / "home")
    (event,) = home.add_and_detect(make_earthquake_posts(1))
    home.warehouse.journal.set_event_field(event.id, "review", "confirmed")
    return home


def run_models_command(home, *arguments):
    return main(["models", *map(str, arguments), "--home", str(home.home_path)])


@pytest.mark.slow
def test_degraded_model_is_rejected_with_reasons_unless_forced(home, tmp_path, capsys):
    cnn = read_cnn(load_model().directory / GENERAL_CNN_FILE)
    bias = cnn.head_bias.copy()
    bias[2] -= 50
    files = {GENERAL_CNN_FILE: replace(cnn, head_bias=bias).to_bytes()}
    degraded = save_model(tmp_path / "degraded", load_model(), files)
    assert run_models_command(home, "promote", degraded.directory) == 1
    assert run_models_command(home, "list") == 0
    reasons = json.loads(capsys.readouterr().out)["reasons"]
    for cause in ("topic flood: the error of `firsthand`", "language ja", "loses the confirmed"):
        assert cause in reasons
    assert ModelRegistry(home.store).load_serving_model() == load_model()

    assert run_models_command(home, "promote", degraded.version, "--force") == 0
    assert ModelRegistry(home.store).load_serving_model().version == degraded.version
    # The copy is no worse than the serving model, but much worse than the base model.
    copy = save_model(tmp_path / "copy", degraded, {"note.json": b"{}"})
    assert run_models_command(home, "promote", copy.directory) == 1
    assert run_models_command(home, "rollback") == 0
    assert ModelRegistry(home.store).load_serving_model() == load_model()


def test_pending_request_is_printed(home, capsys):
    with pytest.raises(SystemExit, match="99"):
        run_models_command(home, "requested", "--skip-status", 99)
    request_retraining(home.store.storage, "drift in flood")
    assert run_models_command(home, "requested", "--skip-status", 99) == 0
    assert capsys.readouterr().out == "drift in flood\n"


def test_new_alert_is_false_unless_confirmed_or_its_posts_are_labeled(home):
    (event,) = events = home.warehouse.events()
    assert list(describe_alert_regressions([], events, [], NO_LABELS)) == [
        f"adds a false earthquake alert at {event.alerted_at:%Y-%m-%dT%H:%M:%SZ}"
    ]
    keys = [post.post_key for post in event.first_posts]
    firsthand_labels = pd.DataFrame({"post_key": keys, "related": 1.0, "firsthand": 1.0})
    assert not list(describe_alert_regressions([], events, [], firsthand_labels))
    assert list(describe_alert_regressions([], events, [], firsthand_labels.assign(firsthand=0.0)))
    assert not list(describe_alert_regressions([], events, events, NO_LABELS))
    assert not list(
        describe_alert_regressions([], [structs.replace(event, weak=True)], [], NO_LABELS)
    )
    assert not list(describe_alert_regressions(events, [], [], NO_LABELS)), "unconfirmed"


def test_split_has_disjoint_texts_and_no_report_label_in_the_test_set():
    texts = [f"{'a' * n} post" for n in range(100)]
    copies = pd.DataFrame({"text": [f"RT @someone: {text}!" for text in texts], "source": "report"})
    train_set, test_set = split_train_test(
        pd.concat([pd.DataFrame({"text": texts, "source": "import"}), copies])
    )
    assert set(test_set["source"]) == {"import"}
    assert set(test_set.index).isdisjoint(train_set.index)


def test_split_excludes_truncated_copies_of_training_posts_from_the_test_set():
    news = "The river has burst its banks and the lower town is being cleared tonight, police say"
    texts = [f"RT @desk: {news[:end]}…" for end in range(65, len(news))]
    train_set, test_set = split_train_test(pd.DataFrame({"text": texts, "source": "import"}))
    assert 0 < len(train_set) < len(texts)
    assert test_set.empty
