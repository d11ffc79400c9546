"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated, Literal

import typer

OUTPUT = "Output"  # the title of a panel in --help

Sources = Annotated[
    list[str],
    typer.Argument(
        metavar="SOURCE",
        help="Files, folders, globs, archives, a server's address, or - for standard input.",
    ),
]
OutputFormat = Literal["table", "json", "csv"]
Format = Annotated[
    OutputFormat,
    typer.Option(
        "--format",
        metavar="NAME",
        rich_help_panel=OUTPUT,
        help="Standard output as table, json or csv.",
    ),
]
TableOrJson = Annotated[
    Literal["table", "json"],
    typer.Option(
        "--format", metavar="NAME", rich_help_panel=OUTPUT, help="Standard output as table or json."
    ),
]
Report = Annotated[
    Path | None,
    typer.Option(
        "--report",
        metavar="FILE.html",
        rich_help_panel=OUTPUT,
        help="Also write a self-contained page.",
    ),
]
State = Annotated[
    Path, typer.Option("--state", metavar="DIR", help="The folder that ticks keep their state in.")
]
Seed = Annotated[int, typer.Option("--seed", metavar="N", min=0, help="Seed of the random draws.")]
Since = Annotated[
    str | None,
    typer.Option(
        "--since",
        metavar="TIME",
        help="Score only bins from TIME on, such as 2026-03-08 or 7d, each from earlier data "
        "alone. Without it, the whole file is reviewed.",
    ),
]
Until = Annotated[
    str | None,
    typer.Option("--until", metavar="TIME", help="Read and score only the bins before TIME."),
]
