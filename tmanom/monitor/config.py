"""The TOML file of settings, whose keys are the names of the flags."""

import os
import tomllib
from dataclasses import fields
from pathlib import Path
from typing import Any

from tmanom.errors import InputError, UsageError
from tmanom.ingest.files.documents import Document
from tmanom.option_values import checked, suggestion

MAX_BYTES = 1 << 20


def read_config(path: Path, groups: list[Any], others: dict[str, Any]) -> dict[str, Any]:
    """The file's values by flag. Its keys are the fields of `groups`, and `others` by type."""
    kinds = others | {field.name: field.type for group in groups for field in fields(group)}
    values: dict[str, Any] = {}
    for key, value in _parse(path).items():
        name = key.strip().lower().replace("-", "_")
        if isinstance(value, dict):
            raise UsageError(f"{path}: settings have no sections. Remove the line [{key}].")
        if name not in kinds:
            hint = suggestion(name, kinds).replace("_", "-")
            raise UsageError(f"{path}: there is no setting {key!r}. {hint}")
        if name in values:
            raise UsageError(f"{path}: {key} is set twice. Keep one.")
        setting = checked(value, kinds[name], f"{path}: {key}")
        values[name] = _beside(path, value) if isinstance(setting, Path) else setting
    if "sources" in values:
        values["sources"] = [
            each if "://" in each or each == "-" else _beside(path, each)
            for each in values["sources"]
        ]
    return values


def _parse(path: Path) -> dict[str, Any]:
    try:
        with Document.of(path).open_text() as stream:
            text = stream.read(MAX_BYTES)
        if len(text) == MAX_BYTES:
            raise UsageError(f"{path}: it is over 1 MiB, so it is not a file of settings.")
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f'{path}: this is not TOML: {error}. Write lines such as history = "14d", '
            "with straight quotes."
        ) from None
    except InputError as error:
        raise UsageError(str(error).replace("CSV UTF-8", "UTF-8")) from None


def _beside(config: Path, name: str) -> str:
    """Paths start from the file's folder, since cron and a shell start in different ones."""
    if "://" in name:
        raise UsageError(f"{config}: an address stands where a path is wanted. Name a file.")
    return str(config.parent / os.path.expanduser(name))  # noqa: PTH111 (Path's may raise)
