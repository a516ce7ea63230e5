"""The archive that carries arguments, settings, secrets and the model to a driver on YARN."""

import os
import pickle
import re
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from tocsin.cluster.job_arguments import JobArguments, StreamArguments
from tocsin.config.settings import SETTINGS_FILE_NAME, Settings, find_settings_file
from tocsin.errors import UsageError
from tocsin.model_bundle import load_model, save_model
from tocsin.storage import hdfs_uris

_MODEL_SETTING = re.compile(r"""^[ \t]*["']?model["']?[ \t]*=.*""", re.MULTILINE)
_BUNDLE_NAME = "tocsin-job-bundle"  # Its directory in the driver's container.


def write_job_bundle(arguments: JobArguments, settings: Settings, directory: Path) -> str:
    """Archive `arguments` and `settings` in `directory`, and return Spark's `PATH#NAME` for it.

    Spark stages it where only the user can read it. Raises UsageError if the job needs local files.
    """
    if not (home_uri := hdfs_uris.get_hdfs_home_uri(arguments.home)):
        raise UsageError("a driver on the cluster needs a home on HDFS: --home hdfs://...")
    if isinstance(arguments, StreamArguments) and arguments.collect:
        raise UsageError("--collect needs a local cursor file. Run `tocsin collect` by itself.")
    for receiver in settings.receivers:
        if (path := receiver.cap_folder) and not path.startswith("/"):
            raise UsageError(f'cap_folder "{path}" must be a full path that each node mounts.')
    bundle = directory / _BUNDLE_NAME
    (bundle / "secrets").mkdir(parents=True)
    for secret in arguments.home.glob("secrets/*"):
        shutil.copy(secret, bundle / "secrets")
    settings_path = find_settings_file(arguments.config, arguments.home)
    toml = settings_path.read_text(encoding="utf-8-sig") if settings_path else ""
    model = arguments.model or settings.model
    if model and not hdfs_uris.is_hdfs_uri(model):
        save_model(bundle / "model", load_model(model), {})
        toml = _MODEL_SETTING.sub('model = "model"', toml)
    (bundle / SETTINGS_FILE_NAME).write_text(toml, encoding="utf-8")
    names = re.findall(r"env:(\w+)", f"{toml} {settings.tables.password}")
    environment = {name: os.environ[name] for name in names if name in os.environ}
    (bundle / "arguments").write_bytes(pickle.dumps((arguments, home_uri, environment)))
    return f"{shutil.make_archive(str(bundle), 'tar', bundle)}#{_BUNDLE_NAME}"


def load_job_bundle() -> Any:
    """In a YARN container, install the bundle's secrets and return its arguments; else None."""
    bundle = Path(_BUNDLE_NAME).absolute()
    if "CONTAINER_ID" not in os.environ or not bundle.exists():
        return None
    arguments, home_uri, environment = pickle.loads((bundle / "arguments").read_bytes())
    os.environ.update(environment)
    home = hdfs_uris.get_local_home_directory(home_uri)
    (home / "secrets").mkdir(0o700, parents=True, exist_ok=True)
    for secret in bundle.glob("secrets/*"):
        shutil.copy(secret, home / "secrets")
    # Only --model overrides a promoted version. The bundled settings already name the model's copy.
    if arguments.model and (bundle / "model").exists():
        arguments = replace(arguments, model=bundle / "model")
    return replace(arguments, home=home, config=bundle / SETTINGS_FILE_NAME)
