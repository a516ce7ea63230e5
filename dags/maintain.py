"""An Airflow DAG that compacts the tables, and applies deletions and the retention period."""

from tocsin.dags.builders import create_command_task, create_dag

with create_dag("maintain", "15 * * * *", "Compact, purge and expire") as maintain:
    create_command_task("maintain", "maintain")
