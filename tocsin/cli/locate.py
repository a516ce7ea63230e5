"""`tocsin locate`: prints the places that each post names, and the post's location."""

from argparse import ArgumentParser, Namespace

import pyarrow as pa

from tocsin.cli.per_post_output import print_post_rows
from tocsin.console.options import add_input_arguments, add_options


def add_arguments(parser: ArgumentParser) -> None:
    add_input_arguments(parser)
    add_options(parser, "--format")
    parser.add_argument("--alone", action="store_true", help="use no earlier posts as context")


def run(arguments: Namespace) -> None:
    from tocsin.places.geoparser import Geoparser
    from tocsin.places.post_geocoder import geocode_with_toponyms

    geoparser = Geoparser(use_recent_context=not arguments.alone)

    def geocode_posts(posts: pa.Table) -> pa.Table:
        return geocode_with_toponyms(posts, geoparser).add_column(0, "id", posts["id"])

    print_post_rows(arguments, geocode_posts, thread_count=1)  # The geoparser is stateful.
