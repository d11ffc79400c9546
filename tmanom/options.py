"""Options declared once, as dataclass fields, for flags, TOML keys and Python keywords alike."""

from dataclasses import field
from typing import TypeVar

T = TypeVar("T")


def option(default: T, help: str, metavar: str | None = None) -> T:
    """A field whose name `some_name` is also the flag `--some-name`."""
    return field(default=default, metadata={"help": help, "metavar": metavar})
