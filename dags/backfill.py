"""An Airflow DAG that adds a day's files to the tables. It is idempotent and sends no alerts.

The files are those of the parameter `inputs`, else of the Variable `tocsin_inputs`, else of the
home's archive. %Y, %m and %d in the pattern stand for the day.
"""

from tocsin.dags.builders import create_command_task, create_dag

_INPUTS = (
    "{% set archive = var.value.tocsin_home.replace('%', '%%') ~ '/archive/%Y-%m-%d' %}"
    "{% set pattern = params.inputs or var.value.get('tocsin_inputs', archive) %}"
    "{{ (data_interval_start | default(dag_run.run_after, true)).strftime(pattern) | quote }}"
)

with create_dag("backfill", "0 0 * * *", "Add a day's files", params={"inputs": ""}) as backfill:
    create_command_task("run", f"run {_INPUTS}")
