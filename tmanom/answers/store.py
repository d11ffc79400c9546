"""A file for each answer, in a folder of the monitor's state.

Each is replaced whole, so that writing needs no lock, works while a tick runs, and survives a kill.
"""

import getpass
import json
import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from tmanom.errors import InputError
from tmanom.files import atomic_path

log = logging.getLogger(__name__)

VERSION = 1


class Answer(msgspec.Struct, frozen=True, kw_only=True):
    version: int
    id: str


A = TypeVar("A", bound=Answer)


class Answers(Generic[A]):
    def __init__(self, state: Path, kind: type[A]) -> None:
        self._state, self._kind = state, kind
        self._folder = state / f"{kind.__name__.lower()}s"

    def read(self) -> tuple[list[A], list[str]]:
        """Those that can be read, and why each of the others cannot."""
        answers, problems = [], []
        try:
            paths = sorted(path for path in self._folder.iterdir() if path.suffix == ".json")
        except FileNotFoundError:
            return [], []
        except OSError as error:
            return [], [f"Nothing in {self._folder} applies: {error.strerror}."]
        for path in paths:
            try:
                record = json.loads(path.read_bytes())
                if msgspec.convert(record, Answer).version > VERSION:
                    problems.append(f"{path} is from a later tmanom, and does not apply. Upgrade.")
                else:
                    answers.append(msgspec.convert(record, self._kind))
            except FileNotFoundError:
                continue  # it was undone just now
            except (OSError, ValueError, msgspec.DecodeError) as error:
                problems.append(f"{path} does not apply ({error}). Mend it, or remove it.")
        return answers, problems

    def load(self) -> list[A]:
        """As `read`, for a command that a person runs."""
        answers, problems = self.read()
        for problem in problems:
            log.warning("%s", problem)
        return answers

    def write(self, answer: A) -> None:
        try:
            self._folder.mkdir(exist_ok=True)
        except OSError as error:
            raise InputError(
                f"cannot write in {self._state}: {error.strerror}. Run this as the monitor's user."
            ) from error
        self._share(self._folder, 0o7777)
        with atomic_path(self._folder / f"{answer.id}.json") as partial:
            partial.write_bytes(json.dumps(msgspec.to_builtins(answer)).encode())
            self._share(partial, 0o666)

    def remove(self, answer: A) -> None:
        (self._folder / f"{answer.id}.json").unlink(missing_ok=True)

    def _share(self, path: Path, modes: int) -> None:
        """Whoever may use the state may use its answers, also those given by root."""
        state = self._state.stat()
        with suppress(AttributeError, PermissionError):
            path.chmod(state.st_mode & modes)
            os.chown(path, state.st_uid, state.st_gid)


def author() -> str:
    try:
        return os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return ""
