"""The job of `tocsin discover`: `spark-submit jobs/discover.py --home DIR --since TIME`."""

from pyspark.sql import SparkSession

from tocsin.cluster.job_arguments import DiscoveryArguments
from tocsin.console.job_options import add_discovery_arguments
from tocsin.discovery.method_registry import DEFAULT_METHOD
from tocsin.discovery.story import Story
from tocsin.jobs.hive_sync import sync_catalog
from tocsin.jobs.spark_session import log, log_stage_progress, main, open_spark_session
from tocsin.pipeline.batch_discovery import discover_and_store_stories
from tocsin.timestamps import TimeRange
from tocsin.udfs.staging import create_parallel_map
from tocsin.warehouse import Warehouse
from tocsin.warehouse.table_store import TableStore


def discover_on_executors(
    spark: SparkSession, store: TableStore, arguments: DiscoveryArguments, max_posts: int
) -> list[Story]:
    """Replace the stories in `store` that `arguments` select. No post reaches the driver."""
    methods = [arguments.method] if arguments.method else [DEFAULT_METHOD, "compression"]
    time_range = TimeRange.from_datetimes(arguments.since, arguments.until)
    if arguments.until:  # It is exclusive.
        time_range = TimeRange(time_range.first, time_range.last - 1)
    parallel_map = create_parallel_map(spark, task_per_item=True)
    with log_stage_progress(spark, "Searching"):
        return discover_and_store_stories(store, methods, time_range, max_posts, parallel_map)


def run_discovery_job(arguments: DiscoveryArguments) -> list[Story]:
    """Discover and store the stories of `arguments.home`, and return them."""
    settings = arguments.load_settings()
    store = Warehouse.open(arguments.home).store
    store.check_format(create=True)  # An older home has no directory for the stories.
    with open_spark_session("discover", settings) as spark:
        stories = discover_on_executors(spark, store, arguments, settings.discovery.most_posts)
        log.info("Stories stored for this interval: %d.", len(stories))
        sync_catalog(spark, store, settings.tables)
    return stories


if __name__ == "__main__":
    main(run_discovery_job, DiscoveryArguments, add_discovery_arguments)
