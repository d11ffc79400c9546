"""Run the program: where its notes go, and how failures reach the user."""

import atexit
import gc
import logging
import os
import sys
from pathlib import Path

from tmanom.cli.app import build_app
from tmanom.errors import TmanomError, UsageError
from tmanom.output.terminal import console, discard_output, printable
from tmanom.progress import show_progress_on

_NO_MEMORY = (
    "the traffic does not fit in this machine's memory. Read a shorter span, give a longer --step, "
    "or group its nodes."
)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + printable(record.getMessage()), file=sys.stderr)


def _tune_process() -> None:
    # Our matrices are small enough that BLAS threads cost more than they give on a busy server.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Collecting among pandas's modules as they load takes a seventh of a tick, and at the exit a
    # quarter.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)


def _as_plugin() -> int:
    """To Nagios, 1 and 2 are verdicts, so any failure is 3 with its cause on standard output."""
    try:
        state = build_app(sys.argv[1:3])(prog_name="tmanom", standalone_mode=False)
    except Exception as error:
        cause = getattr(error, "format_message", error.__str__)() or type(error).__name__
        cause = _NO_MEMORY if isinstance(error, MemoryError) else cause
        print(f"TMANOM UNKNOWN - {printable(' '.join(cause.split())).replace('|', '/')}")
        return 3
    return state if state in (0, 1, 2) else 3


def main() -> None:
    _tune_process()
    if sys.stdout is None:  # some daemons start their jobs with it closed
        sys.stdout = Path(os.devnull).open("w", encoding="utf-8")  # noqa: SIM115
    notes = logging.getLogger("tmanom")
    notes.handlers = [_Notes()]
    notes.setLevel(logging.INFO)
    if sys.stderr.isatty():
        show_progress_on(console(stderr=True))
    if "--nagios" in sys.argv and not {"--help", "--help-all"} & {*sys.argv}:
        sys.exit(_as_plugin())
    try:
        try:
            build_app(sys.argv[1:3])(prog_name="tmanom")
        finally:
            sys.stdout.flush()
    except TmanomError as error:
        print(f"error: {printable(error)}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except MemoryError:
        print(f"error: {_NO_MEMORY}", file=sys.stderr)
        sys.exit(1)
    except OSError as error:
        discard_output()
        if not isinstance(error, BrokenPipeError):
            place = error.filename or "writing the output"
            print(printable(f"error: {place}: {error.strerror or error}."), file=sys.stderr)
        sys.exit(1)
