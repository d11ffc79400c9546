import logging
import os
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from tmanom.cli.main import main


class Run(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and samples, which are not ours to ship."""
    if not os.environ.get("TMANOM_SHARED"):
        pytest.skip("TMANOM_SHARED does not name the folder of real data")
    return Path(os.environ["TMANOM_SHARED"]).resolve()


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the program in this process: `cli("inspect", path).out`."""
    monkeypatch.setenv("COLUMNS", "160")

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["tmanom", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        return Run(stop.value.code or 0, *capsys.readouterr())

    yield run
    logging.getLogger("tmanom").handlers = []


def pytest_make_parametrize_id(val, argname):
    # Compressed bytes hold the time, and parallel workers must agree on the names of tests.
    return argname if isinstance(val, bytes) else None
