"""Check option values that come from a settings file or from Python, and not from flags."""

from collections.abc import Collection
from datetime import date, timedelta
from difflib import get_close_matches
from numbers import Integral, Real
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin
from zoneinfo import ZoneInfo

from tmanom.errors import UsageError

_FORMS: dict[Any, tuple[Any, str]] = {
    str: (str | Path | date | Real | ZoneInfo, "text in quotes"),
    Path: (str | Path, "the path of a file, in quotes"),
    int: (Integral, "a whole number without quotes"),
    float: (Real, "a number without quotes"),
    bool: (bool, "true or false"),
}


def suggestion(name: str, known: Collection[str], otherwise: str = "See --help.") -> str:
    close = get_close_matches(name, known, 1)
    return f"Did you mean {close[0]}?" if close else otherwise


def checked(value: Any, kind: Any, name: str) -> Any:
    """`value` as the flag of type `kind` would have given it."""
    if get_origin(kind) in (Union, UnionType):
        [kind] = (member for member in get_args(kind) if member is not NoneType)
    if get_origin(kind) is list:
        listed = value if isinstance(value, list | tuple) else [value]
        return [checked(item, str, name) for item in listed]
    if get_origin(kind) is Literal:
        if (choice := str(value).strip().lower()) not in get_args(kind):
            raise UsageError(f"{name} must be one of {', '.join(get_args(kind))}.")
        return choice
    if kind is str and isinstance(value, timedelta):
        return f"{value.total_seconds():f}s"
    types, form = _FORMS[kind]
    if not isinstance(value, types) or isinstance(value, bool) != (kind is bool):
        raise UsageError(f"{name} must be {form}.")
    return kind(value)
