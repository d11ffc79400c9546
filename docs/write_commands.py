"""Write the command reference and tmanom/keywords.py from the program's options: make docs."""

import runpy
from collections import defaultdict
from pathlib import Path
from textwrap import fill

from typer.main import get_command

from tmanom.cli.app import build_app
from tmanom.cli.help import meaning_of, usage_of
from tmanom.ingest.options import ReadOptions

PAGE = Path(__file__).parent / "reference/commands.md"
HEAD = """# Command reference

`make docs` writes this page from the program's options. A SOURCE is a file, folder, glob, archive
or server's address, or `-` for standard input. `--help` shows a command's usual flags, and
`--help-all` all of them."""


def table(options):
    rows = ["| Option | Meaning |", "| --- | --- |"]
    for option in options:
        usage = usage_of(option).replace("|", "\\|")
        rows.append(f"| `{usage}` | {meaning_of(option)} |")
    return "\n".join(rows)


def page():
    readers = {option.__doc__.rstrip(".") for option in ReadOptions.__mro__}
    parts, shared, of_detect = [HEAD], defaultdict(dict), set()
    for name, command in get_command(build_app()).commands.items():
        own = []
        for option in command.flags():
            if option.rich_help_panel in readers:
                shared[option.rich_help_panel][option.name] = option
            else:
                own.append(option)
        summary, *examples = (line.strip() for line in command.help.splitlines())
        examples = "\n".join(f"    {line}" for line in examples if line.startswith("tmanom"))
        same = [option for option in own if table([option]) in of_detect]
        rest = table(option for option in own if option not in same)
        parts += [f"## tmanom {name}", summary, examples, rest]
        if same:
            flags = ", ".join(f"`{option.opts[0]}`" for option in same)
            parts.append(
                fill(f"As for [`detect`](#tmanom-detect): {flags}.", 100, break_on_hyphens=False)
            )
        if name == "detect":
            of_detect = {table([option]) for option in own}
    parts += ["## Reading the sources", "Every command but `synth` takes these."]
    for title, options in shared.items():
        parts += [f"### {title}", table(options.values())]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
    runpy.run_path(str(Path(__file__).with_name("write_keywords.py")), run_name="__main__")
