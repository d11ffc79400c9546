"""Run the program: where its notes go, and how failures reach the user."""

import logging
import sys

from tmanom.cli.app import build_app
from tmanom.errors import TmanomError, UsageError
from tmanom.output.terminal import console, printable
from tmanom.progress import show_progress_on


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + printable(record.getMessage()), file=sys.stderr)


def main() -> None:
    notes = logging.getLogger("tmanom")
    notes.handlers = [_Notes()]
    notes.setLevel(logging.INFO)
    if sys.stderr.isatty():
        show_progress_on(console(stderr=True))
    try:
        build_app(sys.argv[1:3])(prog_name="tmanom")
    except TmanomError as error:
        print(f"error: {printable(error)}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
