"""Static checks of `docker/`, which need no Docker engine."""

import json
import re
import subprocess
import sys
from argparse import ArgumentParser
from pathlib import Path

import pytest

from tests.support.servers.dependencies import install_conda_package
from tocsin.cli.lazy_subcommands import add_lazy_subcommands
from tocsin.cli.main import COMMAND_SUMMARIES
from tocsin.config.settings import load_settings

DOCKER_DIRECTORY = Path(__file__).parents[2] / "docker"
PASSWORDS = {"POSTGRES_PASSWORD": "one", "ZEPPELIN_PASSWORD": "two"}


def run_compose_config(passwords):
    executable = next(install_conda_package("docker-compose").parent.rglob("docker-compose"))
    command = [executable, "--env-file", "/dev/null", "config", "--format", "json"]
    return subprocess.run(
        command, cwd=DOCKER_DIRECTORY, env=passwords, capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def services():
    process = run_compose_config(PASSWORDS)
    assert (process.returncode, process.stderr) == (0, "")
    return json.loads(process.stdout)["services"]


def test_dockerfile_passes_hadolint():
    subprocess.run(
        [Path(sys.executable).with_name("hadolint"), DOCKER_DIRECTORY / "Dockerfile"], check=True
    )


@pytest.mark.parametrize("missing_name", PASSWORDS)
def test_compose_file_requires_each_password(missing_name):
    process = run_compose_config(PASSWORDS | {missing_name: ""})
    assert process.returncode
    assert missing_name in process.stderr


def test_ports_are_on_loopback_and_every_server_has_a_health_check(services):
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    unchecked = [name for name, service in services.items() if "healthcheck" not in service]
    assert unchecked == ["collector"]


def test_service_commands_and_settings_are_valid(services):
    for name in ("collector", "stream"):
        arguments = services[name]["command"]
        parser = ArgumentParser()
        add_lazy_subcommands(parser, COMMAND_SUMMARIES, arguments)
        parser.parse_args(arguments)
    port = load_settings(DOCKER_DIRECTORY / "tocsin.toml").monitoring.port
    assert port == services["stream"]["ports"][0]["target"]


def test_every_copy_source_is_in_the_build_context():
    dockerfile = (DOCKER_DIRECTORY / "Dockerfile").read_text()
    dockerignore = (DOCKER_DIRECTORY / "Dockerfile.dockerignore").read_text()
    copy_sources = re.findall(r"^COPY (?!--from|\. )(.+) \S+$", dockerfile, re.M)
    allowed = re.findall(r"^!(.+)", dockerignore, re.M)
    assert copy_sources
    for pattern in " ".join(copy_sources).split():
        assert list(DOCKER_DIRECTORY.parent.glob(pattern)), pattern
        assert pattern.startswith(tuple(allowed))
