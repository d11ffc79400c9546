"""Paragraphs, tables and plots on the terminal, with no spaces at the ends of lines."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions
from rich.text import Text

from tmanom.output.terminal import printable


@dataclass(frozen=True)
class Indented:
    """Text that wraps under its own first word."""

    lead: str  # stands before the first line
    text: Text

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        lines = self.text.wrap(console, max(options.max_width - len(self.lead), 1), overflow="fold")
        for number, line in enumerate(lines):
            line.rstrip()
            yield Text(" " * len(self.lead) if number else self.lead) + line


def print_title(screen: Console, text: str) -> None:
    screen.print("\n" + printable(text), style="bold")


def say(screen: Console, text: str, lead: str = "  ", style: str = "") -> None:
    screen.print(Indented(lead, Text(printable(text), style)))


def print_cells(screen: Console, rows: Sequence[Sequence[str]]) -> None:
    """A first cell that is too long gets a line of its own."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(Text(cell).cell_len for cell in column) + 2 for column in zip(*rows, strict=True)]
    room = max(min(widths[0], screen.width - sum(widths[1:])), 0)
    for number, (name, *cells) in enumerate(rows):
        first = Text(f"  {name}")
        if first.cell_len > room:
            say(screen, name)
            first = Text()
        first.pad_right(room - first.cell_len)
        line = first + "".join(map(str.rjust, cells, widths[1:]))
        line.rstrip()
        screen.print(line, style="" if number else "dim")


def print_plot(screen: Console, lines: Iterable[Text]) -> None:
    for line in lines:
        line.rstrip()
        screen.print(line, no_wrap=True, overflow="crop")
