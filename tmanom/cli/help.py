"""A command's help in two steps: `--help` has the usual flags, and `--help-all` has them all."""

from collections import defaultdict
from typing import Any

import typer
from typer.core import TyperCommand, TyperOption

_READING = "--unit --timezone"
_DETECTING = "--since --min-size --alarms-per-day --watch --rules"
# A command that is not listed has few flags, and shows them all.
USUAL_FLAGS = {
    "detect": f"{_READING} --node-map --links --series {_DETECTING} --report --format",
    "explain": f"--event --place --at --state --since {_READING} --report --format",
    "monitor": "--config --state --pages --alertmanager --webhook-file --textfile --nagios "
    "--watch --rules --status --events --accept",
    "evaluate": f"--suite --incidents --method --alarms-per-day --rounds {_READING} --report",
    "sweep-pcs": f"--components --method --views --full {_READING} --report --format",
    "classify": f"--labels --save --model --method --detector {_READING} --format",
    "inspect": f"{_READING} --step --counters --node-map --links --series --format",
    "convert": f"--output {_READING} --step --counters --node-map --links --series --measures",
}
_FIRST_COLUMN = 24  # characters; a longer flag gets a line of its own


class Command(TyperCommand):
    """The contexts and formatters are click's, whose classes typer does not export."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        if self.name in USUAL_FLAGS:
            self.params.append(
                TyperOption(
                    param_decls=["--help-all"],
                    is_flag=True,
                    is_eager=True,
                    expose_value=False,
                    hidden=True,
                    callback=self._print_all,
                )
            )

    def format_help(self, ctx: Any, formatter: Any) -> None:
        if self.name not in USUAL_FLAGS:
            self._write(ctx, formatter, {"Options": self.flags()})
            return
        named = {flag.opts[0]: flag for flag in self.flags()}
        usual = [named[name] for name in USUAL_FLAGS[self.name].split()]
        self._write(ctx, formatter, {"Usual options": usual})
        formatter.write_paragraph()
        formatter.write_text(f"`tmanom {self.name} --help-all` lists all {len(named)} options.")

    def flags(self) -> list[TyperOption]:
        return [flag for flag in self.params if isinstance(flag, TyperOption) and not flag.hidden]

    def _print_all(self, ctx: Any, _: object, is_asked: bool) -> None:
        if not is_asked:
            return
        sections, formatter = defaultdict(list), ctx.make_formatter()
        for flag in self.flags():
            sections[flag.rich_help_panel or "Options"].append(flag)
        self._write(ctx, formatter, sections)
        print(formatter.getvalue(), end="")
        raise typer.Exit

    def _write(self, ctx: Any, formatter: Any, sections: dict[str, list[TyperOption]]) -> None:
        arguments = [param for param in self.params if not isinstance(param, TyperOption)]
        names = [str(argument.metavar) for argument in arguments]
        formatter.write_usage(ctx.command_path, " ".join([*names, "[OPTIONS]"]))
        summary, _, examples = (self.help or "").partition("\b")
        formatter.write_paragraph()
        formatter.write_text(summary.strip())
        with formatter.section("Examples"):
            formatter.write("".join(f"  {line}\n" for line in examples.strip().splitlines()))
        rows = {
            title: [(usage_of(flag), meaning_of(flag)) for flag in flags]
            for title, flags in sections.items()
        }
        meanings = [getattr(argument, "help", None) or "" for argument in arguments]
        rows[next(iter(rows))][:0] = zip(names, meanings, strict=True)
        for title, section in rows.items():
            with formatter.section(title):
                formatter.write_dl(section, col_max=_FIRST_COLUMN)


def usage_of(flag: TyperOption) -> str:
    return f"{', '.join(flag.opts)} {flag.metavar or ''}".strip()


def meaning_of(flag: TyperOption) -> str:
    if flag.required:
        return f"{flag.help} Required."
    has_default = flag.default not in (None, "") and not flag.is_flag
    return f"{flag.help} Default: {flag.default}." if has_default else str(flag.help)
