"""`tocsin serve`: prints the dashboard's URL, and serves it and its JSON API until SIGTERM."""

import sys
from argparse import ArgumentParser, Namespace

from tocsin.cluster.job_arguments import override_settings
from tocsin.console.options import add_options, resolve_settings
from tocsin.errors import UsageError

# Arrow releases the GIL in every call, and would wait 5 ms each time to reacquire it.
_SWITCH_INTERVAL_SECONDS = 0.0005


def add_arguments(parser: ArgumentParser) -> None:
    add_options(parser, "--home", "--config")
    parser.add_argument("--port", type=int, metavar="N", help="0 picks a free port (default: 8642)")
    help_text = "any but loopback needs users or proxies in the settings (default: 127.0.0.1)"
    parser.add_argument("--host", metavar="ADDRESS", help=help_text)


def run(arguments: Namespace) -> None:
    from tocsin.dashboard.server import DashboardServer
    from tocsin.runtime.service_lifecycle import run_as_service

    if not 0 <= (arguments.port or 0) <= 65535:
        raise UsageError(f"--port must be from 0 to 65535, not {arguments.port}.")
    settings = resolve_settings(arguments)
    dashboard = override_settings(settings.dashboard, host=arguments.host, port=arguments.port)
    settings = override_settings(settings, dashboard=dashboard)
    sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
    with run_as_service() as stop:
        server = DashboardServer(arguments.home, settings, stop)
        print(server.url, flush=True)
        server.serve_until_stopped()
