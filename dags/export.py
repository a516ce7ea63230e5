"""An Airflow DAG that copies events and counts to the database under [export]."""

from tocsin.dags.builders import END_TEMPLATE, create_command_task, create_dag

# Start at the end of the last successful run, if that is earlier, so that a pause leaves no gap.
_SINCE = (
    "{% if data_interval_start is defined and prev_data_interval_end_success %}"
    "--since {{ ([prev_data_interval_end_success, data_interval_start] | min).isoformat() }}"
    "{% endif %}"
)

with create_dag("export", "*/15 * * * *", "Export events and counts") as export:
    create_command_task("export", f"export {_SINCE} --until {END_TEMPLATE}")
