import os
from pathlib import Path

import pytest
from hypothesis import settings

# GPU arithmetic is not deterministic, and some tests compare weights bit for bit.
os.environ["CUDA_VISIBLE_DEVICES"] = "-1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    for item in items:
        if "spark" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def data():
    """The directory of public data."""
    if not os.environ.get("TOCSIN_DATA"):
        pytest.skip("needs the public data: set TOCSIN_DATA to its directory")
    return Path(os.environ["TOCSIN_DATA"]).resolve()


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """One local session with Hive, configured as in the jobs."""
    from tocsin.config.settings import Settings
    from tocsin.jobs.query import HIVE_SPARK_CONF
    from tocsin.jobs.spark_session import open_spark_session
    from tocsin.runtime.java_install import find_or_install_java

    directory = tmp_path_factory.mktemp("spark")
    java_options = f"-XX:TieredStopAtLevel=1 -Dderby.stream.error.file={directory}/derby.log"
    os.environ["JAVA_HOME"], os.environ["SPARK_LOCAL_IP"] = str(find_or_install_java()), "127.0.0.1"
    os.environ["PYSPARK_SUBMIT_ARGS"] = f'--driver-java-options "{java_options}" pyspark-shell'
    with open_spark_session(
        "tests", Settings(), HIVE_SPARK_CONF | {"spark.sql.warehouse.dir": str(directory)}
    ) as spark:
        del os.environ["PYSPARK_SUBMIT_ARGS"]
        yield spark


@pytest.fixture(scope="session")
def new_home(tmp_path_factory):
    from tests.support.warehouse_builder import WarehouseBuilder

    return lambda: WarehouseBuilder(tmp_path_factory.mktemp("home"))


@pytest.fixture
def home(new_home):
    return new_home()
