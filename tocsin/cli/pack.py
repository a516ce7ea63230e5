"""`tocsin pack`: packs Python, Java and tocsin in a home, where its jobs on a cluster find them."""

from argparse import ArgumentParser, Namespace

from tocsin.console.options import add_options


def add_arguments(parser: ArgumentParser) -> None:
    add_options(parser, "--home")


def run(arguments: Namespace) -> None:
    from tocsin.cluster.environment_archive import create_environment_pack
    from tocsin.storage.factory import open_storage

    storage = open_storage(arguments.home)
    print(storage.resolve_path(create_environment_pack(storage)))
