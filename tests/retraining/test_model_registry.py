from argparse import Namespace

import pytest

from tocsin.console.options import resolve_model
from tocsin.errors import TocsinError, UsageError
from tocsin.model_bundle import load_model, save_model
from tocsin.retraining.model_registry import ModelRegistry, PromotionDecision


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    directory = tmp_path_factory.mktemp("models")
    return [
        save_model(directory / f"{n}", load_model(), {"note.json": b"%d" % n}) for n in range(3)
    ]


def record_decision(registry, action, model):
    parent = registry.load_serving_model().version
    registry.record_decision(
        PromotionDecision(action=action, version=model.version, parent_version=parent), model
    )


def test_rollbacks_undo_promotions_in_reverse_order(home, models):
    registry = ModelRegistry(home.store)
    for action, model in zip(("promoted", "rejected", "promoted"), models, strict=True):
        record_decision(registry, action, model)
    assert resolve_model(Namespace(home=home.home_path)).version == models[2].version
    with pytest.raises(UsageError, match="no model"):
        registry.load_version(models[1].version)
    for expected in (models[0], load_model()):
        registry.roll_back_promotion()
        assert resolve_model(Namespace(home=home.home_path)).version == expected.version
    with pytest.raises(UsageError, match="nothing to roll back"):
        registry.roll_back_promotion()


def test_decision_is_rejected_if_its_parent_no_longer_serves(home, models):
    registry = ModelRegistry(home.store)
    record_decision(registry, "promoted", models[0])
    stale = PromotionDecision(
        action="promoted", version=models[1].version, parent_version=load_model().version
    )
    with pytest.raises(TocsinError, match="took over"):
        registry.record_decision(stale, models[1])


def test_newly_configured_model_serves_and_has_its_own_promotions(home, models):
    record_decision(ModelRegistry(home.store), "promoted", models[0])
    (home.home_path / "tocsin.toml").write_text(f'model = "{models[1].directory}"')
    assert resolve_model(Namespace(home=home.home_path)).version == models[1].version
    record_decision(ModelRegistry(home.store, str(models[1].directory)), "promoted", models[2])
    assert resolve_model(Namespace(home=home.home_path)).version == models[2].version
    assert resolve_model(Namespace(home=home.home_path, model=models[0].directory)) == models[0]
