"""The `tmanom` program: its commands, and how failures reach the user."""

import logging
import sys
from importlib import import_module
from typing import Annotated

import typer

from tmanom.cli.groups import with_groups
from tmanom.errors import TmanomError, UsageError
from tmanom.output.terminal import console, printable
from tmanom.progress import show_progress_on

COMMANDS = ("detect", "sweep-pcs", "evaluate", "monitor", "classify", "inspect", "convert", "synth")

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for name in COMMANDS:
    try:
        module = import_module(f"tmanom.cli.{name.replace('-', '_')}")
    except ImportError:
        continue
    app.command(name)(with_groups(module.command))


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"tmanom {version('tmanom')}")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Find anomalies in a network's traffic matrix."""


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + printable(record.getMessage()), file=sys.stderr)


def main() -> None:
    notes = logging.getLogger("tmanom")
    notes.handlers = [_Notes()]
    notes.setLevel(logging.INFO)
    if sys.stderr.isatty():
        show_progress_on(console(stderr=True))
    try:
        app(prog_name="tmanom")
    except TmanomError as error:
        print(f"error: {printable(error)}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
