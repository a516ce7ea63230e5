"""Starts a job with `spark-submit`, with the Spark properties that its master needs."""

import logging
import os
import re
import shlex
import shutil
import sys
import tempfile
from collections import deque
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT, Popen
from typing import Any

from tocsin.cluster import environment_archive as packs
from tocsin.cluster.driver_channel import DriverChannel
from tocsin.cluster.job_arguments import IngestArguments, JobArguments, StreamArguments
from tocsin.cluster.job_bundle import write_job_bundle
from tocsin.config.settings import Settings
from tocsin.errors import TocsinError, UsageError
from tocsin.runtime import java_install
from tocsin.storage import hdfs_uris, kerberos
from tocsin.storage.factory import open_storage

log = logging.getLogger(__name__)

_PACK_ALIAS = "tocsin-environment"  # The unpacked environment's directory in a container.
_LOG_TAIL_LINES = 12
_YARN_ARCHIVES = "spark.yarn.dist.archives"
_LIST_PROPERTIES = {"spark.archives", "spark.files", _YARN_ARCHIVES}  # The user's are appended.
# The work is in Python, so the JVM is kept small and skips the optimizing compiler.
_LOCAL_JVM_OPTIONS = "-XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=160m"
_YARN_CONF = {
    # YARN counts Python's memory as overhead.
    "spark.executor.memory": "1g",
    "spark.executor.memoryOverhead": "1g",
    "spark.driver.memoryOverhead": "1536m",  # A stream runs discovery beside its driver.
}
_YARN_STREAM_CONF = {
    "spark.yarn.submit.waitAppCompletion": "false",
    # Only failures within this interval count towards YARN's limit of attempts.
    "spark.yarn.am.attemptFailuresValidityInterval": "10m",
    "spark.executor.failuresValidityInterval": "10m",
    # Spark logs dozens of lines for each batch, which would fill the nodes' disks.
    "spark.log.level": "WARN",
    "spark.executor.syncLogLevel.enabled": "true",
}


def submit_spark_job(arguments: JobArguments, conf: Mapping[str, str] = {}) -> Any:
    """Run the job of `arguments` with `conf`; return its result. Raises TocsinError if it fails."""
    settings = arguments.load_settings()
    spark, is_remote = settings.spark, _is_driver_remote(arguments, settings)
    jobs_directory = _find_package_directory("tocsin.jobs")
    spark_home = str(_find_package_directory("pyspark"))
    env = {"SPARK_HOME": spark_home, **os.environ, "PYSPARK_DRIVER_PYTHON": sys.executable}
    env["JAVA_HOME"] = str(java_install.find_or_install_java())
    jvm_options = f'"-Dlog4j2.configurationFile={(jobs_directory / "log4j2.properties").as_uri()}"'
    with tempfile.TemporaryDirectory(prefix="tocsin-") as temporary_directory:
        directory = Path(temporary_directory)
        if spark.is_local:
            env |= {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_HOME": spark_home}
            jvm_options += f' "-Djava.io.tmpdir={directory}" {_LOCAL_JVM_OPTIONS}'
            jvm_options += " -Xshare:auto -Xlog:cds*=off"
            if java_install.CLASS_ARCHIVE_PATH.exists():
                jvm_options += f' "-XX:SharedArchiveFile={java_install.CLASS_ARCHIVE_PATH}"'
        properties = {"spark.driver.defaultJavaOptions": "" if is_remote else jvm_options, **conf}
        properties |= spark.conf if spark.is_local else build_cluster_conf(arguments, directory)
        # The properties go in a file, since a value may be a password.
        escaped = {key: value.replace("\\", "\\\\") for key, value in properties.items()}
        lines = "".join(f"{key}={value}\n" for key, value in escaped.items())
        (directory / "spark.properties").write_text(lines, encoding="utf-8")
        command = [f"{env['SPARK_HOME']}/bin/spark-submit", "--master", spark.master]
        command += ["--properties-file", "spark.properties", "--load-spark-defaults"]
        command.append(str(jobs_directory / f"{arguments.job_name}.py"))
        if is_remote:
            return _submit_in_cluster_mode(command, directory, env)
        return DriverChannel(directory).run_driver(command, env, arguments)


def build_cluster_conf(arguments: JobArguments, directory: Path) -> dict[str, str]:
    """Return the cluster's Spark properties for `arguments`; write their files in `directory`.

    Raises UsageError if the cluster's configuration or a matching environment pack is missing.
    """
    settings, storage = arguments.load_settings(), open_storage(arguments.home)
    spark, is_yarn = settings.spark, settings.spark.master == "yarn"
    if is_yarn and not (os.environ.get("HADOOP_CONF_DIR") or os.environ.get("YARN_CONF_DIR")):
        raise UsageError("set HADOOP_CONF_DIR to the directory of the cluster's yarn-site.xml.")
    conf = dict(_YARN_CONF) if is_yarn else {}
    env: dict[str, str] = {}
    if pack := packs.find_required_pack(storage, spark):
        archive = f"{storage.to_uri(pack)}/{packs.ENVIRONMENT_ARCHIVE}#{_PACK_ALIAS}"
        conf[_YARN_ARCHIVES if is_yarn else "spark.archives"] = archive
        conf["spark.yarn.archive"] = f"{storage.to_uri(pack)}/{packs.JARS_ARCHIVE}"
        conf["spark.pyspark.python"] = f"./{_PACK_ALIAS}/bin/python"
        if is_yarn:  # OpenSSL would look for root certificates where the pack was built.
            env["JAVA_HOME"] = f"{{{{PWD}}}}/{_PACK_ALIAS}/lib/jvm"
            env["SSL_CERT_FILE"] = f"{{{{PWD}}}}/{_PACK_ALIAS}/ssl/cacert.pem"
        # A local driver plans its Python data source with the executors' interpreter path.
        launcher = directory / _PACK_ALIAS / "bin" / "python"
        launcher.parent.mkdir(parents=True)
        launcher.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n')
        launcher.chmod(0o700)
    if is_yarn:  # A container has no home directory.
        env |= {f"XDG_{kind}_HOME": "{{PWD}}/.tocsin" for kind in ("CACHE", "STATE")}
    paths = [storage.resolve_path(""), settings.model, arguments.model, *arguments.inputs]
    uris = [str(path) for path in paths if hdfs_uris.is_hdfs_uri(path)]
    authorities = {hdfs_uris.split_hdfs_uri(uri)[0] for uri in uris}
    env[hdfs_uris.NAME_NODES_ENV_VAR] = hdfs_uris.format_name_nodes_env_value(authorities)
    if keytab := os.environ.get(kerberos.KEYTAB_ENV_VAR, "").removeprefix("FILE:"):
        conf["spark.files"] = str(shutil.copy(keytab, directory / "tocsin.keytab"))
        env |= {kerberos.KEYTAB_ENV_VAR: "tocsin.keytab", "KRB5CCNAME": "MEMORY:tocsin"}
        if "spark.kerberos.principal" in spark.conf:
            conf["spark.kerberos.keytab"] = str(Path(keytab).absolute())
    if _is_driver_remote(arguments, settings):
        bundle = write_job_bundle(arguments, settings, directory)
        conf[_YARN_ARCHIVES] = ",".join(filter(None, [conf.get(_YARN_ARCHIVES), bundle]))
        conf["spark.submit.deployMode"] = "cluster"
        conf |= _YARN_STREAM_CONF if isinstance(arguments, StreamArguments) else {}
    else:
        conf["spark.pyspark.driver.python"] = sys.executable
    for prefix in ("spark.executorEnv", "spark.yarn.appMasterEnv"):
        conf |= {f"{prefix}.{name}": value for name, value in env.items()}
    for key, value in spark.conf.items():
        conf[key] = f"{conf[key]},{value}" if key in conf and key in _LIST_PROPERTIES else value
    return conf


def _is_driver_remote(arguments: JobArguments, settings: Settings) -> bool:
    # The other jobs return a result, which only a local driver can do.
    return settings.spark.deploy_mode == "cluster" and isinstance(arguments, IngestArguments)


def _submit_in_cluster_mode(command: list[str], directory: Path, env: dict[str, str]) -> None:
    """Run a `spark-submit` whose driver is on YARN, where it outlives this process."""
    env = {name: value for name, value in env.items() if "PYSPARK" not in name}
    pipes: dict[str, Any] = {"stdin": DEVNULL, "stdout": PIPE, "stderr": STDOUT, "text": True}
    tail: deque[str] = deque(maxlen=_LOG_TAIL_LINES)
    app_id = None
    with Popen(command, cwd=directory, env=env, errors="replace", **pipes) as process:
        for line in process.stdout or ():
            if not line.startswith("\tat "):
                tail.append(line.rstrip())
            if not app_id and (match := re.search(r"Submitted application (\w+)", line)):
                app_id = match[1]
                log.info("On YARN as %s. To stop it: yarn application -kill %s", app_id, app_id)
    if process.returncode:
        hint = f"For the cause, run: yarn logs -applicationId {app_id}" if app_id else ""
        raise TocsinError("\n".join([f"the Spark job failed. {hint}", *tail]))


def _find_package_directory(name: str) -> Path:
    spec = find_spec(name)
    if spec is None or spec.origin is None:
        raise TocsinError(f"the package {name} is not installed. Reinstall tocsin.")
    return Path(spec.origin).parent
