"""Runs DAGs with `dag.test()`, in a subprocess since Airflow reconfigures logging and signals.

Airflow is slow to start, so all tests share one process. Requests and responses are JSON lines.
"""

import atexit
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from functools import cache
from importlib import resources
from pathlib import Path
from subprocess import PIPE

_TOCSIN_EXECUTABLE = Path(sys.executable).with_name("tocsin")
_RUNNER_SCRIPT = """
import json, os, sys
from datetime import datetime

requests, responses = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
os.dup2(2, 1)

from airflow.utils.db import initdb
from airflow.dag_processing.dagbag import DagBag

initdb()
bag = DagBag()
airflow_environment = {key: os.environ[key] for key in os.environ if key.startswith("AIRFLOW")}
assert not bag.import_errors, bag.import_errors
for line in requests:
    dag_id, end, conf, environment = json.loads(line)
    os.environ.clear()
    os.environ.update(environment | airflow_environment)
    for task in bag.dags[dag_id].tasks:
        task.retries = 0
    run = bag.dags[dag_id].test(logical_date=end and datetime.fromisoformat(end), run_conf=conf)
    states = {instance.task_id: instance.state for instance in run.get_task_instances()}
    print(json.dumps(states), file=responses, flush=True)
"""


@cache
def _start_dag_runner():
    """Return the process that runs `_RUNNER_SCRIPT`, and the path of its log."""
    directory = Path(tempfile.mkdtemp(prefix="tocsin-airflow-"))
    environment = os.environ | {
        "AIRFLOW_HOME": str(directory),
        "AIRFLOW__CORE__DAGS_FOLDER": str(directory / "dags"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "600",
    }
    (directory / "dags").mkdir()
    (directory / "dags" / "tocsin-dags").symlink_to(str(resources.files("tocsin.dags")))
    command = [sys.executable, "-u", "-c", _RUNNER_SCRIPT]
    with (directory / "log").open("wb") as log:
        process = subprocess.Popen(
            command, cwd=directory, env=environment, stdin=PIPE, stdout=PIPE, stderr=log, text=True
        )

    @atexit.register
    def stop_runner():
        process.kill()
        process.communicate()
        shutil.rmtree(directory)

    return process, directory / "log"


def run_dag(
    name, home, end=..., *, config="", executable=_TOCSIN_EXECUTABLE, expected_skipped=(), **conf
):
    """Run the DAG `tocsin_<name>` on `home`, with the run configuration `conf`. Return its log.

    The data interval is the last one that is complete at `end` (by default now; None for no
    interval). Its tasks run `executable` with the settings file `config`. The tasks in
    `expected_skipped` must be skipped, and all others must succeed.
    """
    process, log_path = _start_dag_runner()
    log_offset = log_path.stat().st_size
    if end is ...:
        end = datetime.now(UTC)
    values = {"HOME": home, "CONFIG": config, "COMMAND": executable}
    variables = {f"AIRFLOW_VAR_TOCSIN_{key}": str(value) for key, value in values.items()}
    request = [f"tocsin_{name}", end and end.isoformat(), conf, os.environ | variables]
    print(json.dumps(request), file=process.stdin, flush=True)
    states = json.loads(process.stdout.readline() or "{}")
    log = log_path.read_bytes()[log_offset:].decode(errors="replace")
    log = re.sub(r".*\[info +\](?!.*SubprocessHook).*\n", "", log)
    assert states, log
    expected = dict.fromkeys(states, "success") | dict.fromkeys(expected_skipped, "skipped")
    assert states == expected, log
    return log
