"""Write docs/commands.md and tmanom/keywords.py from the program's own options: make docs."""

import runpy
from collections import defaultdict
from pathlib import Path
from textwrap import fill

from typer.main import get_command

from tmanom.cli.app import build_app
from tmanom.ingest.options import ReadOptions

PAGE = Path(__file__).with_name("commands.md")
HEAD = """# Command reference

`make docs` writes this page from the program's options. A SOURCE is a file, folder, glob, archive
or server's address, or `-` for standard input."""


def table(options):
    rows = ["| Option | Meaning |", "| --- | --- |"]
    for option in options:
        value = (option.metavar or "").replace("|", "\\|")
        usage = f"{', '.join(option.opts)} {value}".strip()
        default = (
            f" Default: {option.default}."
            if option.default is not None and not option.is_flag
            else ""
        )
        rows.append(f"| `{usage}` | {option.help}{default} |")
    return "\n".join(rows)


def page():
    readers = {each.__doc__.rstrip(".") for each in ReadOptions.__mro__}
    parts, shared, of_detect = [HEAD], defaultdict(dict), set()
    for name, command in get_command(build_app()).commands.items():
        own = []
        for option in command.params:
            if option.rich_help_panel in readers:
                shared[option.rich_help_panel][option.name] = option
            elif option.param_type_name == "option":
                own.append(option)
        summary, *examples = (line.strip() for line in command.help.splitlines())
        examples = "\n".join(f"    {line}" for line in examples if line.startswith("tmanom"))
        same = [each for each in own if table([each]) in of_detect]
        rest = table(each for each in own if each not in same)
        parts += [f"## tmanom {name}", summary, examples, rest]
        if same:
            flags = ", ".join(f"`{each.opts[0]}`" for each in same)
            parts.append(
                fill(f"As for [`detect`](#tmanom-detect): {flags}.", 100, break_on_hyphens=False)
            )
        if name == "detect":
            of_detect = {table([each]) for each in own}
    parts += ["## Reading the sources", "Every command but `synth` takes these."]
    for title, options in shared.items():
        parts += [f"### {title}", table(options.values())]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
    runpy.run_path(str(PAGE.with_name("write_keywords.py")), run_name="__main__")
