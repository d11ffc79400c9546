"""SNDlib's and TOTEM's XML: one matrix a file, and TOTEM's topology."""

from itertools import compress

import numpy as np
import pyarrow as pa

from tmanom.arrays import Floats
from tmanom.ingest.files.documents import Document
from tmanom.ingest.files.xml import parse_xml
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.parsing.numbers import parse_cells
from tmanom.ingest.rejects import refuse
from tmanom.ingest.research.snapshots import Snapshot, stated_step, stated_unit


def read_snapshot(document: Document, options: ReadOptions) -> Snapshot | None:
    """The matrix in an SNDlib or TOTEM file; None for TOTEM's topology."""
    root, name = parse_xml(document), document.name
    space, _, kind = root.tag.rpartition("}")
    space += "}" if space else ""
    if kind == "domain":
        return None
    if kind == "network":
        time, unit, step = (
            root.findtext(f"{space}meta/{space}{tag}") for tag in ("time", "unit", "granularity")
        )
        source, target, value = (space + tag for tag in ("source", "target", "demandValue"))
        cells = [
            (each.findtext(source, ""), each.findtext(target, ""), each.findtext(value, ""))
            for each in root.iter(space + "demand")
        ]
    elif kind == "TrafficMatrixFile":
        time, step = root.findtext("info/date"), root.findtext("info/duration")
        stated = root.find("info/units/unit[@type='bandwidth']")
        unit = None if stated is None else stated.get("value")
        cells = [
            (origin.get("id", ""), each.get("id", ""), each.text or "")
            for origin in root.iterfind("IntraTM/src")
            for each in origin
        ]
    else:
        raise document.error(f"its root is <{kind}>. Give SNDlib's or TOTEM's XML.")
    if not time:
        raise document.error("it has no time. Give the files of a dynamic set, one for each bin.")
    pairs = [(origin.strip(), destination.strip()) for origin, destination, _ in cells]
    values = _values([cell[2] for cell in cells], pairs, document)
    if not all(is_whole := [all(pair) and "->" not in " ".join(pair) for pair in pairs]):
        fault = document.damaged("a demand lacks one of its ends")
        refuse(name, str(fault), is_whole.count(False))
        pairs, values = list(compress(pairs, is_whole)), values[is_whole]
    return Snapshot(
        name, time, pairs, values, stated_unit(unit, options, name), stated_step(step, name)
    )


def _values(cells: list[str], pairs: list[tuple[str, str]], document: Document) -> Floats:
    try:
        return np.array(cells, dtype=float)
    except ValueError:
        text = pa.array([cell.strip() or "(empty)" for cell in cells], pa.large_string())
    return parse_cells(text, "point", ",", document.name, lambda each: "->".join(pairs[each]))[0]


def read_totem_links(document: Document) -> tuple[list[tuple[str, str, str, str]], str]:
    """The ends, IGP metric and capacity of each link, empty where not given; and their unit."""
    root = parse_xml(document)
    metrics = {
        link.get("id"): link.findtext("static/metric", "").strip()
        for link in root.iterfind("igp/links/link")
    }
    links = []
    for link in root.iterfind("topology/links/link"):
        source, target = link.find("from"), link.find("to")
        if source is None or target is None:
            raise document.damaged("a link lacks one of its ends")
        capacity = "".join(each.get("value", "") for each in link.iterfind("capacity"))
        ends = source.get("node", ""), target.get("node", "")
        links.append((*ends, metrics.get(link.get("id"), ""), capacity))
    unit = root.find("info/units/unit[@type='bandwidth']")
    return links, "" if unit is None else unit.get("value", "")
