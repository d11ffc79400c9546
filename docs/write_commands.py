"""Write the command reference and tmanom/keywords.py from the program's options: make docs."""

import runpy
from collections import defaultdict
from dataclasses import fields
from pathlib import Path
from textwrap import fill

from typer.main import get_command

from tmanom.cli.app import build_app
from tmanom.cli.help import meaning_of, usage_of
from tmanom.ingest.options import ReadOptions

PAGE = Path(__file__).parent / "reference/commands.md"
HEAD = """# Command reference

`make docs` writes this page from the program's options. A SOURCE is a file, folder, glob, archive
or server's address, or `-` for standard input. `--help` shows examples and a command's usual flags,
and `--help-all` all of them."""


def row(flag):
    usage = usage_of(flag).replace("|", "\\|")
    return f"| `{usage}` | {meaning_of(flag)} |"


def table(flags):
    return "\n".join(["| Option | Meaning |", "| --- | --- |", *map(row, flags)])


def page():
    commands = get_command(build_app()).commands
    names = {field.name for field in fields(ReadOptions)}
    reading = [flag for flag in commands["inspect"].flags() if flag.name in names]
    of_reading, of_detect = {*map(row, reading)}, {*map(row, commands["detect"].flags())}
    parts = [HEAD]
    for name, command in commands.items():
        own = [flag for flag in command.flags() if row(flag) not in of_reading]
        same = [flag for flag in own if name != "detect" and row(flag) in of_detect]
        summary = command.help.splitlines()[0]
        parts += [f"## tmanom {name}", summary, table(flag for flag in own if flag not in same)]
        if same:
            flags = ", ".join(f"`{flag.opts[0]}`" for flag in same)
            text = f"As for [`detect`](#tmanom-detect): {flags}."
            parts.append(fill(text, 100, break_on_hyphens=False))
    parts += ["## Reading the sources", "Every command with a SOURCE takes these."]
    sections = defaultdict(list)
    for flag in reading:
        sections[flag.rich_help_panel].append(flag)
    for title, flags in sections.items():
        parts += [f"### {title}", table(flags)]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
    runpy.run_path(str(Path(__file__).with_name("write_keywords.py")), run_name="__main__")
