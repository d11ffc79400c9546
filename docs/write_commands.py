"""Write docs/commands.md from the program's own options: make docs."""

from collections import defaultdict
from pathlib import Path

from typer.main import get_command

from tmanom.cli.app import build_app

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
    commands, readers = get_command(build_app()).commands, "Reading the sources"
    parts, shared = [HEAD], {}
    for name, command in commands.items():
        panels = defaultdict(list)
        for option in command.params:
            if option.param_type_name == "option":
                panels[option.rich_help_panel == readers].append(option)
        shared |= {option.name: option for option in panels[True]}
        summary, *examples = (line.strip() for line in command.help.splitlines())
        examples = "\n".join(f"    {line}" for line in examples if line.startswith("tmanom"))
        parts += [f"## tmanom {name}", summary, examples, table(panels[False])]
    parts += [f"## {readers}", "Every command but `synth` takes these.", table(shared.values())]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
