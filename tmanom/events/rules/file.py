"""The TOML file of rules."""

from collections.abc import Collection
from pathlib import Path
from typing import Any, get_args
from zoneinfo import ZoneInfo

from tmanom.detector.min_size import MinSize
from tmanom.errors import UsageError
from tmanom.events.event import Direction, Severity
from tmanom.events.rules.places import Pattern, Places
from tmanom.events.rules.rule import KINDS, Rule, Rules
from tmanom.events.rules.schedule import Schedule
from tmanom.ingest.files.toml import read_toml
from tmanom.option_values import checked, suggestion
from tmanom.traffic.quantities import parse_duration, parse_zone

_MATCHES = ("nodes", "flows", "links", "groups", "kinds", "direction", "window", "timezone")
_SETTINGS = ("mute", "min-size", "min-duration", "severity")


def read_rules(path: Path | None, timezone: str | None = None) -> Rules:
    """The rules in `path`, or none. Windows that name no time zone are in `timezone`, or UTC."""
    if path is None:
        return Rules()
    document = read_toml(path, 'nodes = ["AMS"]')
    if misplaced := [
        key for key in document if key in ("name", "nodes", "flows", "links", *_SETTINGS)
    ]:
        raise UsageError(f"{path}: {misplaced[0]} stands outside a rule. Put [[rule]] above it.")
    document = _keyed(document, ("timezone", "groups", "rule"), str(path))
    zone = _zone(document, parse_zone(timezone), str(path))
    groups, tables = document.get("groups", {}), document.get("rule", [])
    if not isinstance(groups, dict):
        raise UsageError(f'{path}: write a line [groups], and under it core = ["AMS", "LON"].')
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise UsageError(f"{path}: begin each rule with the line [[rule]], in double brackets.")
    members = {
        name.casefold(): _patterns(texts, f"{path}: group {name}") for name, texts in groups.items()
    }
    rules = [_rule(table, number, path, members, zone) for number, table in enumerate(tables, 1)]
    names: set[str] = set()
    for rule in rules:
        if rule.name in names:
            raise UsageError(f"{path}: two rules are named {rule.name!r}. Rename one.")
        names.add(rule.name)
    return Rules(tuple(rules))


def _rule(
    table: dict[str, Any], number: int, path: Path, groups: dict[str, list[Pattern]], zone: ZoneInfo
) -> Rule:
    place = f"{path}: rule {table.get('name', number)!r}"
    table = _keyed(table, ("name", *_MATCHES, *_SETTINGS), place)
    if not any(key in table for key in _SETTINGS):
        raise UsageError(f"{place} does nothing. Give it one of {', '.join(_SETTINGS)}.")
    if "timezone" in table and "window" not in table:
        raise UsageError(
            f"{place} has a timezone and no window. For all rules, put it at the top of the file."
        )
    given: dict[str, Any] = {}
    patterns: list[Pattern] = []
    for key, value in table.items():
        name = f"{place}: {key}"
        match key:
            case "nodes" | "flows" | "links":
                patterns += _patterns(value, name, ends=1 if key == "nodes" else 2)
            case "groups":
                patterns += [
                    each for group in _choices(value, groups, name) for each in groups[group]
                ]
            case "kinds":
                given["kinds"] = _choices(value, KINDS, name)
            case "direction":
                given["directions"] = _choices(value, get_args(Direction), name)
            case "window":
                given["schedule"] = Schedule.parse(
                    _texts(value, name), _zone(table, zone, place), name
                )
            case _ if key in _SETTINGS:
                given[key.replace("-", "_")] = _setting(key, value, name)
    title = checked(table.get("name", ""), str, f"{place}: name").strip() or f"rule {number}"
    return Rule(name=title, places=Places(tuple(patterns)) if patterns else None, **given)


def _setting(key: str, value: Any, name: str) -> Any:
    if key == "min-size":
        return MinSize.parse(checked(value, str, name), name)
    if key == "min-duration":
        return parse_duration(checked(value, str, name), name, allow_zero=True)
    return checked(value, bool if key == "mute" else Severity, name)


def _keyed(table: dict[str, Any], known: Collection[str], place: str) -> dict[str, Any]:
    """`table` under the `known` keys, in whatever case and number it spells them."""
    spellings = {key.removesuffix("s"): key for key in known}
    keyed: dict[str, Any] = {}
    for written, value in table.items():
        key = spellings.get(written.strip().lower().replace("_", "-").removesuffix("s"))
        if key is None:
            hint = suggestion(written, known, f"The keys are {', '.join(known)}.")
            raise UsageError(f"{place}: there is no key {written!r}. {hint}")
        if key in keyed:
            raise UsageError(f"{place}: {key} is set twice. Keep one.")
        keyed[key] = value
    return keyed


def _texts(value: Any, name: str) -> list[str]:
    texts: list[str] = checked(value, list[str], name)
    if not texts:
        raise UsageError(f"{name} is an empty list. Fill it, or leave it out.")
    return texts


def _choices(value: Any, known: Collection[str], name: str) -> tuple[str, ...]:
    choices = tuple(text.strip().casefold() for text in _texts(value, name))
    for choice in choices:
        if choice not in known:
            hint = f"Choose from {', '.join(known)}." if known else "Define it under [groups]."
            raise UsageError(f"{name}: there is no {choice!r}. {hint}")
    return choices


def _patterns(value: Any, name: str, ends: int | None = None) -> list[Pattern]:
    patterns = [Pattern.parse(text, name) for text in _texts(value, name)]
    for pattern in patterns:
        if ends and len(pattern.ends) != ends:
            fix = "a flow. Put it under flows" if ends == 1 else "no ORIGIN->DESTINATION. Use nodes"
            raise UsageError(f"{name}: {str(pattern)!r} is {fix}.")
    return patterns


def _zone(table: dict[str, Any], default: ZoneInfo, place: str) -> ZoneInfo:
    name = f"{place}: timezone"
    return (
        parse_zone(checked(table["timezone"], str, name), name) if "timezone" in table else default
    )
