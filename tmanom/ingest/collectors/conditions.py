"""--where: its conditions, and the SQL that tests them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from ipaddress import IPv6Address
from typing import NamedTuple

from tmanom.errors import UsageError
from tmanom.ingest.options import ReadOptions


class Condition(NamedTuple):
    column: str
    operator: str
    value: str


def conditions(options: ReadOptions) -> tuple[Condition, ...]:
    parsed = []
    for text in options.where or ():
        if not (match := re.fullmatch(r"([^=]+?) *(!?=) *(.*)", text.strip(), re.DOTALL)):
            raise UsageError(f"--where: write {text!r} as NAME=VALUE or NAME!=VALUE.")
        parsed.append(Condition(*match.groups()))
    return tuple(parsed)


def filters(
    conditions: Iterable[Condition], text_of: Callable[[str], str], literal: Callable[[str], str]
) -> list[str]:
    """SQL tests for the conditions. Several wanted values of one column are alternatives."""
    values: dict[tuple[str, str], list[str]] = defaultdict(list)
    for column, operator, value in conditions:
        values[column, "IN" if operator == "=" else "NOT IN"] += map(literal, _spellings(value))
    return [
        f"coalesce({text_of(column)}, '') {test} ({', '.join(listed)})"
        for (column, test), listed in values.items()
    ]


def _spellings(value: str) -> list[str]:
    """`value`, and if it is an address or an AS number, the ways in which collectors write it."""
    if number := re.fullmatch(r"(?i)as ?(\d+)", value):
        return [value, number[1]]
    with suppress(ValueError):
        address = IPv6Address(value if ":" in value else f"::ffff:{value}")
        ipv4 = address.ipv4_mapped
        octets = str(list((ipv4 or address).packed)).replace(" ", "")  # goflow2 v1
        return [value, octets, *([str(ipv4), f"::ffff:{ipv4}"] if ipv4 else [str(address)])]
    return [value]
