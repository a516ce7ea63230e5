"""Maps the top-level deployment directories into the one `tocsin` package."""

from setuptools import find_packages, setup

DIRECTORIES = ("dags", "flume_conf", "hive_sql", "jobs", "notebooks", "udfs")
PACKAGE_DIRECTORIES = {f"tocsin.{name}": name for name in DIRECTORIES}

setup(
    packages=[*find_packages(include=["tocsin", "tocsin.*"]), *PACKAGE_DIRECTORIES],
    package_dir=PACKAGE_DIRECTORIES,
    include_package_data=False,
    package_data={
        "tocsin": ["py.typed", "shipped/*"],
        "tocsin.briefing": ["*.css"],
        "tocsin.dashboard": ["static/**/*"],
        "tocsin.datasets": ["*.toml"],
        "tocsin.filtering": ["corpus/*"],
        "tocsin.flume_conf": ["*.conf", "*.properties"],
        "tocsin.hive_sql": ["**/*.sql"],
        "tocsin.jobs": ["*.properties"],
        "tocsin.notebooks": ["*.zpln"],
    },
)
