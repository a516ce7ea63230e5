import pytest

from tocsin.runtime import java_install


@pytest.mark.parametrize(
    ("version", "is_used"),
    [("25.0.3", True), ("25", True), ("17.0.2", False), ("26", False), ("250", False)],
)
def test_system_java_is_used_only_if_version_is_25(tmp_path, monkeypatch, version, is_used):
    (tmp_path / "release").write_text(f'IMPLEMENTOR="x"\nJAVA_VERSION="{version}"\n')
    conda_prefix = tmp_path / "tocsin" / "java-25"
    conda_prefix.mkdir(parents=True)
    (conda_prefix / "installed").touch()
    for name in ("JAVA_HOME", "PATH", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    expected = tmp_path if is_used else conda_prefix / "lib" / "jvm"
    assert java_install.find_or_install_java() == expected
