"""`tocsin doctor`: checks each component that the settings name, and prints a line for each."""

from argparse import ArgumentParser, Namespace

from tocsin.console.options import add_options, resolve_model, resolve_settings
from tocsin.errors import TocsinError


def add_arguments(parser: ArgumentParser) -> None:
    add_options(parser, "--home", "--model", "--config", required=False)


def run(arguments: Namespace) -> None:
    from tocsin.cluster.doctor_checks import list_doctor_checks
    from tocsin.console.table_output import sanitize_for_terminal

    settings, failed_names = resolve_settings(arguments), []
    checks = list_doctor_checks(arguments.home, settings, lambda: resolve_model(arguments))
    for name, check in checks:
        try:
            status, finding = "ok", check()
        except (TocsinError, OSError) as error:
            status, finding = "FAILED", str(error)
            failed_names.append(name)
        print(f"{status:<7}{name:<12}{sanitize_for_terminal(finding)}", flush=True)
    if failed_names:
        raise TocsinError(f"failed checks: {', '.join(failed_names)}.")
