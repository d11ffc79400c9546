"""Text that wraps under its own first word."""

from collections.abc import Iterator
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions
from rich.text import Text


@dataclass(frozen=True)
class Indented:
    """Unlike a table or padding, it leaves no spaces at the ends of lines."""

    lead: str  # stands before the first line
    text: Text

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        lines = self.text.wrap(console, max(options.max_width - len(self.lead), 1), overflow="fold")
        for number, line in enumerate(lines):
            line.rstrip()
            yield Text(" " * len(self.lead) if number else self.lead) + line
