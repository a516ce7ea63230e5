import pytest

from tocsin.storage.atomic_write import create_directory_atomically


def test_directory_appears_on_exit_without_the_files_of_a_killed_writer(tmp_path):
    (tmp_path / ".model/partial").mkdir(parents=True)
    with create_directory_atomically(tmp_path / "model") as staged:
        (staged / "weights").touch()
        assert not (tmp_path / "model").exists()
    assert sorted(tmp_path.rglob("*")) == [tmp_path / "model", tmp_path / "model/weights"]


def test_failure_leaves_no_directory(tmp_path):
    with pytest.raises(KeyError), create_directory_atomically(tmp_path / "model"):
        raise KeyError
    assert not any(tmp_path.iterdir())
