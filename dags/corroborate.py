"""An Airflow DAG that confirms events against the feeds under [corroboration]."""

from tocsin.dags.builders import create_command_task, create_dag

with create_dag("corroborate", "*/5 * * * *", "Confirm events by official reports") as corroborate:
    create_command_task("corroborate", "corroborate --scheduled")
