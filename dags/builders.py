"""Builders of DAGs and tasks. A task runs `tocsin` in a shell, so it can use another Python.

Tasks read the Variables `tocsin_home`, and if set, `tocsin_command` and `tocsin_config`.
"""

import shlex
from datetime import UTC, datetime, timedelta
from typing import Any

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, CronDataIntervalTimetable

SKIP_EXIT_CODE = 99
# The end of the data interval. A manually triggered run may have none.
END_EXPRESSION = "(data_interval_end | default(dag_run.run_after, true))"
END_TEMPLATE = f"{{{{ {END_EXPRESSION}.isoformat() }}}}"
_PROGRAM = "{{ var.value.get('tocsin_command', 'tocsin') | quote }}"
_HOME_OPTIONS = (
    "--home {{ var.value.tocsin_home | quote }}"
    "{% if var.value.get('tocsin_config', '') %} --config {{ var.value.tocsin_config | quote }}"
    "{% endif %}"
)


def create_dag(name: str, cron: str, description: str, **options: Any) -> DAG:
    """Return the DAG `tocsin_<name>` with `description` and `options`, run on `cron` in UTC."""
    return DAG(
        f"tocsin_{name}",
        description=description,
        schedule=CronDataIntervalTimetable(cron, "UTC"),
        start_date=datetime(2006, 1, 1, tzinfo=UTC),
        catchup=False,
        max_active_runs=1,
        default_args={"retries": 2, "retry_delay": timedelta(minutes=2)},
        user_defined_filters={"quote": shlex.quote},
        tags={"tocsin"},
        **options,
    )


def create_command_task(task_id: str, arguments: str) -> BashOperator:
    """Return the task `task_id`, which runs `tocsin` with the templated shell `arguments`."""
    command = f"exec {_PROGRAM} {arguments} {_HOME_OPTIONS}"
    return BashOperator(task_id=task_id, bash_command=command, skip_on_exit_code=SKIP_EXIT_CODE)
