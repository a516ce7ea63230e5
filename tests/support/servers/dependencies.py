"""Downloads and caches the servers: jars from Maven Central, and the rest from conda-forge."""

import hashlib
import os
import shutil
import subprocess
from pathlib import Path

from filelock import FileLock
from platformdirs import site_cache_path, user_cache_path

from tocsin.runtime.java_install import ensure_conda_packages, find_or_install_java

RESOURCES_DIRECTORY = Path(__file__).with_name("resources")
# PostgreSQL does not run as root, and other users cannot read root's home directory.
_get_cache_path = site_cache_path if os.geteuid() == 0 else user_cache_path
CACHE_DIRECTORY = _get_cache_path("tocsin-tests", ensure_exists=True)
_CLASSPATH_GOAL = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:build-classpath"


def resolve_maven_classpath(name):
    """Return the colon-separated jars of the POM `resources/<name>.xml`."""
    pom_path = RESOURCES_DIRECTORY / f"{name}.xml"
    digest = hashlib.sha256(pom_path.read_bytes()).hexdigest()[:12]
    classpath_file = CACHE_DIRECTORY / f"{name}-{digest}.classpath"
    with FileLock(CACHE_DIRECTORY / f"{name}.lock"):
        jars = classpath_file.read_text().split(":") if classpath_file.exists() else []
        if not jars or not all(Path(jar).exists() for jar in jars):
            maven = shutil.which("mvn") or install_conda_package("maven") / "mvn"
            command = [maven, "-B", "-q", "-Dstyle.color=never", "-f", pom_path, _CLASSPATH_GOAL]
            command.append(f"-Dmdep.outputFile={classpath_file}")
            environment = os.environ | {"JAVA_HOME": str(find_or_install_java())}
            subprocess.run(command, check=True, env=environment)
    return classpath_file.read_text()


def install_conda_package(package):
    """Install `package` from conda-forge unless it is cached. Return its `bin` directory."""
    prefix = CACHE_DIRECTORY / package.replace("=", "-")
    ensure_conda_packages(prefix, package, [package], "The cluster tests require it.")
    return prefix / "bin"
