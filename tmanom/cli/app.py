"""The commands of the `tmanom` program."""

from collections.abc import Container
from importlib import import_module
from typing import Annotated

import typer

from tmanom.cli.groups import with_groups
from tmanom.cli.help import Command

COMMANDS = {
    "detect": "Find anomalies and print them as events.",
    "explain": "Show one event in depth, or any place at any time.",
    "monitor": "Run one tick of unattended detection.",
    "silence": "Mute a place for a time, or list and end such silences.",
    "mark": "Record a verdict on an event, or list and undo such marks.",
    "evaluate": "Measure what would be caught, and paged, on your traffic.",
    "sweep-pcs": "Show how the verdicts depend on the detector's settings.",
    "classify": "Train a model that labels events, or apply one.",
    "inspect": "Show what was read: span, step, nodes, unit and gaps.",
    "convert": "Write any source as one wide table.",
    "synth": "Write synthetic traffic with known incidents.",
}


def build_app(loaded: Container[str] = COMMANDS) -> typer.Typer:
    """Commands that are not `loaded` are only listed: their flags would add a tenth to a tick."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(_program)
    for name, summary in COMMANDS.items():
        if name in loaded:
            module = import_module(f"tmanom.cli.{name.replace('-', '_')}")
            app.command(name, cls=Command, short_help=summary)(with_groups(module.command))
        else:
            app.command(name, short_help=summary)(lambda: None)
    return app


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"tmanom {version('tmanom')}")
        raise typer.Exit


def _program(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Find anomalies in a network's traffic matrix. Try: tmanom detect --help"""
