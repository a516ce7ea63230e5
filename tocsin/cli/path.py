"""`tocsin path`: prints the directory of a package of deployment files."""

from argparse import ArgumentParser, Namespace
from importlib import resources


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("package", choices=("dags", "flume_conf", "hive_sql", "jobs", "notebooks"))


def run(arguments: Namespace) -> None:
    print(resources.files(f"tocsin.{arguments.package}"))
