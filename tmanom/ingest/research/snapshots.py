"""Sets that keep one matrix in each file: SNDlib's XML and text, and TOTEM's XML."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import compress, permutations, product
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from tmanom.arrays import Floats
from tmanom.ingest.context import Context
from tmanom.ingest.files.documents import Document, NotTrafficError
from tmanom.ingest.grid.steps import stated_step
from tmanom.ingest.limits import check_size
from tmanom.ingest.parsing.numbers import parse_cells
from tmanom.ingest.parsing.times import read_times
from tmanom.ingest.parsing.units import Unit, find_unit
from tmanom.ingest.readings import Wide, and_more
from tmanom.traffic.matrix import Flow

Demand = tuple[str, str, str]  # an origin, a destination and a value
Facts = dict[str, str | None]  # the time, unit and granularity

_NATIVE = "?SNDlib native format"
_NATIVE_DEMAND = re.compile(r"(?m)^\s*\S+\s*\(\s*(\S+)\s+(\S+)\s*\)\s*\S+[ \t]+(\S+)")
_FACTS = ("time", "unit", "granularity")


class Snapshot(NamedTuple):
    name: str
    time: str
    pairs: Sequence[tuple[str, str]]  # a pair that is absent carried nothing
    values: Floats
    unit: Unit | None
    step: pd.Timedelta | None


def recognises(document: Document) -> bool:
    is_xml = document.opening.startswith("<") and "<xport>" not in document.opening
    return is_xml or document.opening.startswith(_NATIVE)


def read(document: Document, context: Context) -> Snapshot:
    is_native = document.opening.startswith(_NATIVE)
    facts, demands = _from_native(document) if is_native else _from_xml(document)
    if not facts["time"]:
        raise document.error("it has no time. Give the files of a dynamic set, one for each bin.")
    pairs = [(origin.strip(), destination.strip()) for origin, destination, _ in demands]
    cells = [value for _, _, value in demands]
    try:
        values = np.array(cells, dtype=float)
    except ValueError:
        text = pa.array([cell.strip() or "(empty)" for cell in cells], pa.large_string())
        in_points = context.with_options(decimal="point")
        values, _ = parse_cells(text, ",", lambda at: "->".join(pairs[at]), in_points)
    if not all(is_whole := [all(pair) and "->" not in " ".join(pair) for pair in pairs]):
        context.refuse("a demand lacks one of its ends. Export it again.", is_whole.count(False))
        pairs, values = list(compress(pairs, is_whole)), values[is_whole]
    unit = stated_unit(facts["unit"], context)
    step = stated_step(facts["granularity"], document.name)
    return Snapshot(document.name, facts["time"], [*map(_shared, pairs)], values, unit, step)


@lru_cache(maxsize=1 << 16)
def _shared(pair: tuple[str, str]) -> tuple[str, str]:
    """One object for each pair, which tens of thousands of files repeat."""
    return pair


def _from_native(document: Document) -> tuple[Facts, list[Demand]]:
    text = re.sub("#.*", "", document.text())
    if not (demands := re.search(r"(?ms)^\s*DEMANDS\s*\((.*?)^\s*\)", text)):
        raise document.damaged("it has no whole section DEMANDS")
    meta = dict(re.findall(r"(?m)^\s*(\w+)\s*=[ \t]*(\S+)", text[: demands.start()]))
    return {name: meta.get(name) for name in _FACTS}, _NATIVE_DEMAND.findall(demands[1])


def _from_xml(document: Document) -> tuple[Facts, list[Demand]]:
    root = document.xml()
    kind = root.tag.rpartition("}")[2]
    space = root.tag.removesuffix(kind)
    if kind == "network":
        source, target, value = (space + tag for tag in ("source", "target", "demandValue"))
        return {name: root.findtext(f"{space}meta/{space}{name}") for name in _FACTS}, [
            (demand.findtext(source, ""), demand.findtext(target, ""), demand.findtext(value, ""))
            for demand in root.iter(space + "demand")
        ]
    if kind == "domain":
        raise NotTrafficError(
            f"{document.name}: it holds routing, not traffic. Give it as --routing."
        )
    if kind != "TrafficMatrixFile":
        raise document.error(f"its root is <{kind}>. Give SNDlib's or TOTEM's XML.")
    stated = root.find("info/units/unit[@type='bandwidth']")
    facts = {"time": root.findtext("info/date"), "granularity": root.findtext("info/duration")}
    return facts | {"unit": None if stated is None else stated.get("value")}, [
        (origin.get("id", ""), destination.get("id", ""), destination.text or "")
        for origin in root.iterfind("IntraTM/src")
        for destination in origin
    ]


def join_snapshots(snapshots: Sequence[Snapshot], context: Context) -> Iterator[Wide]:
    """The pairs come in the order in which they were listed, and then the silent ones."""
    listed = dict.fromkeys(pair for snapshot in snapshots for pair in snapshot.pairs)
    nodes = sorted({node for pair in listed for node in pair})
    check_size(len(snapshots), len(nodes) ** 2)
    has_self_pairs = any(origin == destination for origin, destination in listed)
    listed |= dict.fromkeys(product(nodes, nodes) if has_self_pairs else permutations(nodes, 2))
    column_of = {pair: column for column, pair in enumerate(listed)}
    groups: dict[object, list[Snapshot]] = defaultdict(list)
    for snapshot in snapshots if listed else ():
        groups[snapshot.unit, snapshot.step].append(snapshot)
    for group in groups.values():
        values = np.zeros((len(group), len(listed)), dtype=np.float32)
        for row, snapshot in zip(values, group, strict=True):
            if snapshot.pairs:
                np.add.at(row, [column_of[pair] for pair in snapshot.pairs], snapshot.values)
            else:  # a file with no demand at all is a bin that was not measured
                row[:] = np.nan
        name = and_more(group[0].name, len(group))
        cells = pd.Series([own.time for own in group], [own.name for own in group])
        times = read_times(cells.rename_axis("file"), context.about(name)).starts
        yield Wide(name, times, [*map(Flow._make, listed)], values, group[0].unit, group[0].step)


def stated_unit(text: str | None, context: Context) -> Unit | None:
    unit = find_unit(text or "", context.measure)
    if text and not unit and not context.options.unit:
        raise context.error(f"its unit, {text!r}, is not known. Give --unit.")
    return unit


def read_totem_links(document: Document) -> tuple[list[tuple[str, str, str, str]], str]:
    """The ends, IGP metric and capacity of each link, empty where not given; and their unit."""
    root = document.xml()
    metrics = {
        link.get("id"): link.findtext("static/metric", "").strip()
        for link in root.iterfind("igp/links/link")
    }
    links = []
    for link in root.iterfind("topology/links/link"):
        source, target = link.find("from"), link.find("to")
        if source is None or target is None:
            raise document.damaged("a link lacks one of its ends")
        capacity = "".join(tag.get("value", "") for tag in link.iterfind("capacity"))
        ends = source.get("node", ""), target.get("node", "")
        links.append((*ends, metrics.get(link.get("id"), ""), capacity))
    unit = root.find("info/units/unit[@type='bandwidth']")
    return links, "" if unit is None else unit.get("value", "")
