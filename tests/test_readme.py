"""Runs the README's commands as they are written, in order, on the demo's synthetic posts."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.support.commands import StreamProcess, make_earthquake_posts, run_tocsin
from tests.support.fake_servers import FakeJetstreamServer, wait_until
from tocsin.warehouse import Warehouse

ROOT = Path(__file__).parents[1]


def read_code_blocks(language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (ROOT / "README.md").read_text("utf-8"))


def list_commands(program):
    """Return the arguments of each shell command in the README that starts with `program`."""
    lines = "".join(read_code_blocks("sh")).splitlines()
    commands = [shlex.split(line, comments=True) for line in lines]
    return [command[1:] for command in commands if command[0] == program]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    pd.DataFrame(make_earthquake_posts(1)).to_csv(tmp_path / "posts.csv", index=False)
    monkeypatch.chdir(tmp_path)


def test_every_command_is_run_here_or_by_ci():
    line_count = len("".join(read_code_blocks("sh")).splitlines())
    assert len(list_commands("make")) + len(list_commands("tocsin")) == line_count
    ci_lines = (ROOT / ".ci/run").read_text().splitlines()
    assert {f"make {target}" for [target] in list_commands("make")} <= set(ci_lines)


@pytest.mark.slow
def test_the_batch_commands_find_the_earthquake():
    commands = [arguments for arguments in list_commands("tocsin") if arguments[0] != "stream"]
    outputs = {arguments[0]: run_tocsin(*arguments).stdout.lower() for arguments in commands}
    for name in ("classify", "detect", "events", "brief", "sql"):
        assert "earthquake" in outputs[name]


@pytest.mark.slow
def test_the_stream_command_stores_a_collected_post(tmp_path):
    [(_, option, name, *arguments)] = [c for c in list_commands("tocsin") if c[0] == "stream"]
    assert option == "--home"
    home = tmp_path / name
    home.mkdir()
    with FakeJetstreamServer() as server:
        (home / "tocsin.toml").write_text(server.settings_toml)
        with StreamProcess(home, *arguments):
            wait_until(lambda: server.connections)
            server.publish_post("earthquake!!")
            posts = wait_until(lambda: Warehouse.open(home).read("posts").to_pylist())
    assert posts[0]["topic"] == "earthquake"


@pytest.mark.slow
def test_the_python_example_finds_the_earthquake():
    [example] = read_code_blocks("python")
    program = example + "print(events[0].topic)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "earthquake\n"
