"""The TOML file of settings, whose keys are the names of the flags."""

import os
import tomllib
from dataclasses import fields
from datetime import date
from difflib import get_close_matches
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from tmanom.errors import InputError, UsageError
from tmanom.ingest.documents import Document

_MOST_BYTES = 1 << 20
_FORMS: dict[Any, tuple[tuple[type, ...], str]] = {
    str: ((str,), "text in quotes"),
    Path: ((str,), "a path in quotes"),
    int: ((int,), "a whole number without quotes"),
    float: ((int, float), "a number without quotes"),
    bool: ((bool,), "true or false"),
}


def read_config(path: Path, groups: list[Any], others: dict[str, Any]) -> dict[str, Any]:
    """The file's values by flag. Its keys are the fields of `groups`, and `others` by type."""
    kinds = others | {field.name: field.type for group in groups for field in fields(group)}
    values: dict[str, Any] = {}
    for key, value in _parse(path).items():
        name = key.strip().lower().replace("-", "_")
        if isinstance(value, dict):
            raise UsageError(f"{path}: settings have no sections. Remove the line [{key}].")
        if name not in kinds:
            close = get_close_matches(name, kinds, 1)
            hint = f"Did you mean {close[0].replace('_', '-')}?" if close else "See --help."
            raise UsageError(f"{path}: there is no setting {key!r}. {hint}")
        if name in values:
            raise UsageError(f"{path}: {key} is set twice. Keep one.")
        values[name] = _checked(value, kinds[name], path, key)
    if "sources" in values:
        values["sources"] = [
            each if "://" in each or each == "-" else _beside(path, each)
            for each in values["sources"]
        ]
    return values


def _parse(path: Path) -> dict[str, Any]:
    try:
        with Document.of(path).open_text() as stream:
            text = stream.read(_MOST_BYTES)
        if len(text) == _MOST_BYTES:
            raise UsageError(f"{path}: it is over 1 MiB, so it is not a file of settings.")
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f'{path}: this is not TOML: {error}. Write lines such as history = "14d", '
            "with straight quotes."
        ) from None
    except InputError as error:
        raise UsageError(str(error).replace("CSV UTF-8", "UTF-8")) from None


def _checked(value: Any, kind: Any, path: Path, key: str) -> Any:
    if get_origin(kind) in (Union, UnionType):
        [kind] = (each for each in get_args(kind) if each is not NoneType)
    if get_origin(kind) is list:
        listed = value if isinstance(value, list) else [value]
        return [_checked(each, str, path, key) for each in listed]
    if get_origin(kind) is Literal:
        if (choice := str(value).strip().lower()) not in get_args(kind):
            raise UsageError(f"{path}: {key} must be one of {', '.join(get_args(kind))}.")
        return choice
    if kind is str and (isinstance(value, date) or type(value) in (int, float)):
        return str(value)  # what the flag would have been given
    types, form = _FORMS[kind]
    if type(value) not in types:
        raise UsageError(f"{path}: {key} must be {form}.")
    return _beside(path, value) if kind is Path else value


def _beside(config: Path, name: str) -> str:
    """Paths start from the file's folder, since cron and a shell start in different ones."""
    if "://" in name:
        raise UsageError(f"{config}: an address stands where a path is wanted. Name a file.")
    return str(config.parent / os.path.expanduser(name))  # noqa: PTH111 (Path's may raise)
