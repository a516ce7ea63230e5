from unittest.mock import Mock

import numpy as np
import pytest

from tocsin.places import gazetteer_builder
from tocsin.places.gazetteer_loader import load_gazetteer

load_without_memoization = load_gazetteer.__wrapped__


@pytest.fixture
def build_mock(monkeypatch, tmp_path):
    """Use an empty cache directory, and return a mock that records each `build_gazetteer` call."""
    build = Mock(return_value=load_gazetteer())
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(gazetteer_builder, "build_gazetteer", build)
    return build


def test_gazetteer_is_built_once_then_read_from_cache(build_mock):
    load_without_memoization()
    assert all(map(np.array_equal, load_without_memoization(), load_gazetteer(), strict=True))
    assert build_mock.call_count == 1


def test_gazetteer_loads_when_cache_is_unwritable(build_mock, tmp_path):
    (tmp_path / "cache").write_text("a file at the path of the cache directory")
    gazetteer = load_without_memoization()
    assert gazetteer.format_label(gazetteer.find_major_town(59.91, 10.75)) == "Oslo, NO"
