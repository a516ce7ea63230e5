"""An Airflow DAG that retrains the model through the promotion gate: nightly, and upon drift."""

from tocsin.dags.builders import END_TEMPLATE, SKIP_EXIT_CODE, create_command_task, create_dag

_ARGUMENTS = f"train warehouse --until {END_TEMPLATE} --skip-status {SKIP_EXIT_CODE}"

with create_dag("retrain", "0 3 * * *", "Retrain, if enough labels are new") as retrain:
    create_command_task("retrain", _ARGUMENTS)
