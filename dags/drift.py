"""An Airflow DAG that labels posts from official reports, and triggers retraining upon drift."""

from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator

from tocsin.dags.builders import SKIP_EXIT_CODE, create_command_task, create_dag

with create_dag("drift", "0 15 * * *", "Look for drift, and then trigger the retraining") as drift:
    drift_task = create_command_task("drift", "drift")
    gate_task = create_command_task("requested", f"models requested --skip-status {SKIP_EXIT_CODE}")
    # Without `logical_date` the run has no interval, so it trains on the labels just recorded.
    trigger_task = TriggerDagRunOperator(
        task_id="trigger", trigger_dag_id="tocsin_retrain", logical_date=None
    )
    drift_task >> gate_task >> trigger_task
