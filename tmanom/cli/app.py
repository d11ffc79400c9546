"""The commands of the `tmanom` program."""

from collections.abc import Container
from importlib import import_module
from typing import Annotated

import typer

COMMANDS = {
    "detect": "Find anomalies and print them as events.",
    "explain": "Show one event in depth, or any place at any time.",
    "sweep-pcs": "Show how the verdicts depend on the detector's settings.",
    "evaluate": "Compare methods on incidents, at an equal alarm budget.",
    "monitor": "Run one tick of unattended detection.",
    "silence": "Mute a place for a time, or list and end such silences.",
    "mark": "Record a verdict on an event, or list and undo such marks.",
    "classify": "Train a model that labels events, or apply one.",
    "inspect": "Show what was read: span, step, nodes, unit and gaps.",
    "convert": "Write any source as one wide table.",
    "synth": "Write synthetic traffic with known incidents.",
}


def build_app(loaded: Container[str] = COMMANDS) -> typer.Typer:
    """The program. Commands that are not `loaded` are only listed, which keeps start-up short."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode="rich" if any(name in loaded for name in COMMANDS) else None,
    )
    app.callback()(_program)
    for name, summary in COMMANDS.items():
        if name in loaded:
            from tmanom.cli.groups import with_groups

            module = import_module(f"tmanom.cli.{name.replace('-', '_')}")
            app.command(name, short_help=summary)(with_groups(module.command))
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
