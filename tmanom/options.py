"""Options declared once, as dataclass fields, for flags, TOML keys and Python keywords alike."""

from collections.abc import Iterable
from dataclasses import field
from typing import TypeVar

T = TypeVar("T")


def option(default: T, help: str, metavar: str | None = None, **details: str) -> T:
    """A field whose name `some_name` is also the flag `--some-name`."""
    return field(default=default, metadata={"help": help, "metavar": metavar, **details})


def flag_name(name: str) -> str:
    return "--" + name.replace("_", "-")


def one_of(names: Iterable[str]) -> str:
    """`a, b or c`."""
    *others, last = names
    return f"{', '.join(others)} or {last}" if others else last
