"""The Spark properties and job bundle of a submission, and its validation, without running it."""

import os
import shutil
import tarfile
from pathlib import Path

import pytest

from tocsin.cluster import environment_archive, job_submission
from tocsin.cluster.job_arguments import StreamArguments
from tocsin.cluster.job_bundle import load_job_bundle
from tocsin.config.settings import SparkSettings, load_settings
from tocsin.errors import UsageError
from tocsin.model_bundle import load_model, save_model
from tocsin.posts import ReadOptions
from tocsin.storage.factory import open_storage
from tocsin.storage.hdfs_uris import get_hdfs_home_uri, get_local_home_directory

pytestmark = pytest.mark.slow

YARN = '[spark]\nmaster = "yarn"\ndeploy_mode = "cluster"\n'
NODE_PYTHON = 'conf = { "spark.pyspark.python" = "/opt/python" }\n'
RECEIVER = '[[receivers]]\nname = "desk"\n'


@pytest.fixture
def build_conf(home, tmp_path):
    def build_stream_conf(settings, **overrides):
        (config := tmp_path / "tocsin.toml").write_text(settings)
        defaults = {"home": get_local_home_directory(home), "config": config}
        arguments = StreamArguments(read_options=ReadOptions(), **defaults | overrides)
        return job_submission.build_cluster_conf(arguments, tmp_path)

    return build_stream_conf


def load_bundle_in_container(conf, tmp_path, monkeypatch):
    monkeypatch.setenv("CONTAINER_ID", "container_1")
    archive, name = conf["spark.yarn.dist.archives"].split("#")
    with tarfile.open(archive) as bundle:
        bundle.extractall(tmp_path / "container" / name, filter="data")
    monkeypatch.chdir(tmp_path / "container")
    return load_job_bundle()


def test_settings_model_is_bundled_and_does_not_override_a_promoted_one(
    build_conf, tmp_path, monkeypatch
):
    model = save_model(tmp_path / "own", load_model(), {})
    conf = build_conf(f'model = "own"\n{YARN}{NODE_PYTHON}')
    shutil.rmtree(model.directory)
    arguments = load_bundle_in_container(conf, tmp_path, monkeypatch)
    assert arguments.model is None
    assert load_model(load_settings(arguments.config).model).version == model.version


def test_secret_reaches_the_driver_in_the_bundle_and_in_no_property(
    build_conf, home, tmp_path, monkeypatch
):
    monkeypatch.setenv("DESK", "https://desk.invalid/s3cret")
    conf = build_conf(f'{YARN}{NODE_PYTHON}{RECEIVER}webhook = "env:DESK"')
    assert "s3cret" not in str(conf)
    monkeypatch.setenv("DESK", "")
    arguments = load_bundle_in_container(conf, tmp_path, monkeypatch)
    assert get_hdfs_home_uri(arguments.home) == home
    assert os.environ["DESK"] == "https://desk.invalid/s3cret"
    assert load_settings(arguments.config) == load_settings(tmp_path / "tocsin.toml")


@pytest.mark.parametrize(
    ("settings", "overrides", "advice"),
    [
        (YARN, {}, "Run `tocsin pack"),
        (YARN + NODE_PYTHON, {"home": Path("local-home")}, "needs a home on HDFS"),
        (YARN + NODE_PYTHON, {"collect": ["bluesky"]}, "by itself"),
        (f'{YARN}{NODE_PYTHON}{RECEIVER}cap_folder = "cap"', {}, "a full path"),
    ],
)
def test_arguments_that_need_the_local_machine_are_rejected(
    build_conf, settings, overrides, advice
):
    with pytest.raises(UsageError, match=advice):
        build_conf(settings, **overrides)


def test_pack_is_rejected_after_a_source_change(tmp_path, monkeypatch):
    monkeypatch.setattr(
        environment_archive, "_list_tocsin_directories", lambda: [("tocsin", tmp_path)]
    )
    storage, yarn = open_storage(tmp_path / "home"), SparkSettings(master="yarn")
    fingerprint = environment_archive._compute_installation_fingerprint()
    directory = f"{environment_archive.PACKS_DIRECTORY}/20240101T000000-{fingerprint}"
    storage.make_directory(directory)
    assert environment_archive.find_required_pack(storage, yarn) == directory
    (tmp_path / "new.py").write_text("pass")
    with pytest.raises(UsageError, match="other versions"):
        environment_archive.find_required_pack(storage, yarn)
