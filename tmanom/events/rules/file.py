"""The TOML file of rules."""

import math
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args
from zoneinfo import ZoneInfo

from tmanom.detector.min_size import MinSize
from tmanom.errors import UsageError
from tmanom.events.event import Direction, Severity
from tmanom.events.rules.options import RuleOptions
from tmanom.events.rules.places import Pattern, Places
from tmanom.events.rules.rule import KINDS, Rule, Rules
from tmanom.events.rules.schedule import Schedule
from tmanom.ingest.files.documents import read_toml
from tmanom.option_values import checked, suggestion
from tmanom.traffic.quantities import parse_duration, parse_zone

_MATCHES = (
    "nodes",
    "flows",
    "links",
    "series",
    "groups",
    "kinds",
    "direction",
    "window",
    "timezone",
)
_SETTINGS = ("mute", "min-size", "min-duration", "severity", "watch", "above", "below")
_PLACE_ENDS = {"nodes": 1, "series": 1, "flows": 2, "links": 2}

Groups = dict[str, tuple[Pattern, ...]]


def load_rules(options: RuleOptions, timezone: str | None) -> Rules:
    """Those of --rules, and then one for --watch."""
    return with_watched(read_rules(options.rules, timezone), options)


def with_watched(rules: Rules, options: RuleOptions) -> Rules:
    if not 0 < options.alarms_per_key < math.inf:
        raise UsageError("--alarms-per-key must be a number above 0, such as 0.5 or 2.")
    rules = replace(rules, alarms_per_key=options.alarms_per_key)
    if not options.watch:
        return rules
    patterns = _patterns(options.watch, "--watch")
    groups = {
        name: members
        for name, members in rules.groups.items()
        if any(pattern.names(name) for pattern in patterns)
    }
    named = tuple(pattern for pattern in patterns if str(pattern).casefold() not in groups)
    watch = Rule(name="--watch", places=Places(named, groups), watch=True)
    return replace(rules, rules=(*rules.rules, watch))


def read_rules(path: Path | None, timezone: str | None = None) -> Rules:
    """The rules in `path`, or none. Windows that name no time zone are in `timezone`, or UTC."""
    if path is None:
        return Rules()
    document = read_toml(path, 'nodes = ["AMS"]')
    if misplaced := [key for key in document if key in ("name", *_PLACE_ENDS, *_SETTINGS)]:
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
    rules = [
        _rule(table, f"rule {number}", f"{path}: rule {table.get('name', number)!r}", members, zone)
        for number, table in enumerate(tables, 1)
    ]
    names: set[str] = set()
    for rule in rules:
        if rule.name in names:
            raise UsageError(f"{path}: two rules are named {rule.name!r}. Rename one.")
        names.add(rule.name)
    return Rules(tuple(rules), members)


def parse_matchers(table: dict[str, Any], name: str) -> Rule:
    """A mute for the places, kinds and directions of `table`, as a rule would have them."""
    return _rule(table | {"mute": True}, name, name, {}, parse_zone(None))


def _rule(
    table: dict[str, Any], default_name: str, place: str, groups: Groups, zone: ZoneInfo
) -> Rule:
    table = _keyed(table, ("name", *_MATCHES, *_SETTINGS), place)
    _check_keys(table, place)
    given: dict[str, Any] = {}
    patterns: list[Pattern] = []
    own_groups: Groups = {}
    for key, value in table.items():
        name = f"{place}: {key}"
        match key:
            case "nodes" | "series" | "flows" | "links":
                patterns += _patterns(value, name, _PLACE_ENDS[key])
            case "groups":
                own_groups = {group: groups[group] for group in _choices(value, groups, name)}
            case "kinds":
                given["kinds"] = _choices(value, KINDS, name)
            case "direction":
                given["directions"] = _choices(value, get_args(Direction), name)
            case "window":
                windows = _texts(value, name)
                given["schedule"] = Schedule.parse(windows, _zone(table, zone, place), name)
            case _ if key in _SETTINGS:
                given[key.replace("-", "_")] = _setting(key, value, name)
    title = checked(table.get("name", ""), str, f"{place}: name").strip() or default_name
    places = Places(tuple(patterns), own_groups) if patterns or own_groups else None
    if given.get("watch") and places is None:
        raise UsageError(f'{place} watches nothing. Name its places, as in nodes = ["*"].')
    return Rule(name=title, places=places, **given)


def _check_keys(table: dict[str, Any], place: str) -> None:
    if not any(key in table for key in _SETTINGS):
        raise UsageError(f"{place} does nothing. Give it one of {', '.join(_SETTINGS)}.")
    if "timezone" in table and "window" not in table:
        raise UsageError(
            f"{place} has a timezone and no window. For all rules, put it at the top of the file."
        )


def _setting(key: str, value: Any, name: str) -> Any:
    match key:
        case "min-size":
            return MinSize.parse(checked(value, str, name), name)
        case "above" | "below":
            rates = MinSize.parse(checked(value, str, name), name)
            if rates.share or not all(rates.rates.values()) or not rates:
                raise UsageError(f"{name} must be a rate over 0, such as 1M, 2Mpps or 5kfps.")
            return rates
        case "min-duration":
            return parse_duration(checked(value, str, name), name, allow_zero=True)
    return checked(value, Severity if key == "severity" else bool, name)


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


def _patterns(value: Any, name: str, ends: int | None = None) -> tuple[Pattern, ...]:
    patterns = tuple(Pattern.parse(text, name) for text in _texts(value, name))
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
