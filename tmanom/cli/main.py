"""Run the program: where its notes go, and how failures reach the user."""

import atexit
import gc
import logging
import os
import sys

from tmanom.cli.app import build_app
from tmanom.errors import TmanomError, UsageError
from tmanom.output.terminal import console, printable
from tmanom.progress import show_progress_on


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + printable(record.getMessage()), file=sys.stderr)


def _tune_process() -> None:
    # Our matrices are small enough that BLAS threads cost more than they give on a busy server.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Collecting among pandas's modules, as they load and at exit, takes a tenth of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def main() -> None:
    _tune_process()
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
