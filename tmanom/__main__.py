"""The `tmanom` program."""

import atexit
import os
import sys
from contextlib import suppress

from tmanom.cli.main import main


def run() -> None:
    """End without unloading pandas, which would take a tenth of a tick."""
    status = 1

    @atexit.register  # the first to be registered runs last
    def end() -> None:
        for stream in (sys.stdout, sys.stderr):
            with suppress(AttributeError, OSError, ValueError):  # closed, or a broken pipe
                stream.flush()
        os._exit(status)

    try:
        main()
        status = 0
    except SystemExit as ending:
        status = ending.code if isinstance(ending.code, int) else int(ending.code is not None)
        raise


if __name__ == "__main__":
    run()
