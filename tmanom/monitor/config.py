"""The TOML file of settings, whose keys are the names of the flags."""

import os
from dataclasses import fields
from pathlib import Path
from typing import Any

from tmanom.errors import UsageError
from tmanom.ingest.files.documents import read_toml
from tmanom.ingest.measures import FIELDS
from tmanom.option_values import checked, suggestion


def read_config(path: Path, groups: list[Any], others: dict[str, Any]) -> dict[str, Any]:
    """The file's values by flag. Its keys are the fields of `groups`, and `others` by type."""
    kinds = others | {field.name: field.type for group in groups for field in fields(group)}
    values: dict[str, Any] = {}
    for key, value in read_toml(path, 'history = "14d"').items():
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
        values["sources"] = [_source(path, source) for source in values["sources"]]
    beside = values.keys() & {*FIELDS.values(), "link_loads"}
    return values | {name: _source(path, values[name]) for name in beside}


def _source(config: Path, name: str) -> str:
    return name if "://" in name or name == "-" else _beside(config, name)


def _beside(config: Path, name: str) -> str:
    """Paths start from the file's folder, since cron and a shell start in different ones."""
    if "://" in name:
        raise UsageError(f"{config}: an address stands where a path is wanted. Name a file.")
    return str(config.parent / os.path.expanduser(name))  # noqa: PTH111 (Path's may raise)
