"""Yin Zhang's Abilene weeks, X01 to X24, and the files that describe their routing."""

import re
from pathlib import PurePath
from typing import NoReturn, get_args

import numpy as np
import pandas as pd

from tmanom.arrays import Floats
from tmanom.ingest.context import Context
from tmanom.ingest.files.documents import Document, NotTrafficError
from tmanom.ingest.options import Estimate
from tmanom.ingest.parsing.flows import all_pairs
from tmanom.ingest.parsing.units import Unit
from tmanom.ingest.readings import Wide
from tmanom.traffic.quantities import parse_date, parse_zone

_CITIES = ("ATLA", "CHIN", "DNVR", "HSTN", "IPLS", "KSCY", "LOSA", "NYCM", "SNVA", "STTL", "WASH")
NODES = ("ATLAM5", *(city + "ng" for city in _CITIES))
_FLOWS = len(NODES) ** 2
_SERIES = ("measured", *get_args(Estimate))
_STEP = pd.Timedelta(minutes=5)
_HUNDRED_BYTES = Unit(800.0, is_rate=False)
_WEEK_STARTS = (
    *("03-01", "03-08", "04-02", "04-09", "04-22"),
    *pd.date_range("2004-05-01", periods=15, freq="7D").strftime("%m-%d"),
    *("08-13", "08-21", "08-28", "09-04"),
)


def recognises(document: Document) -> bool:
    """The files that describe the network lie among its traffic."""
    return routing_kind(document) is not None


def read(document: Document, context: Context) -> NoReturn:
    raise NotTrafficError(f"{document.name}: it holds routing, not traffic. Give it as --routing.")


def is_week(name: str, cells: Floats) -> bool:
    """A raw file under any name, or an extract of the measured columns under its week's name."""
    width = cells.shape[1]
    return width == _FLOWS * len(_SERIES) or (width == _FLOWS and _start_of(name) is not None)


def read_week(document: Document, cells: Floats, context: Context) -> Wide:
    start, options = _start_of(document.name), context.options
    if start is None and options.start:
        context.use("start", "timezone")
        start = parse_date(options.start, parse_zone(options.timezone), "--start")
    if start is None:
        raise document.error("it is an Abilene week, but not named X01 to X24. Give --start.")
    times = pd.date_range(start, periods=len(cells), freq=_STEP)
    flows = all_pairs(len(NODES), context, NODES)
    if cells.shape[1] == _FLOWS:
        unit = None if options.unit else _HUNDRED_BYTES  # extracts are sometimes rescaled
        return Wide(document.name, times, flows, cells, unit, _STEP)
    context.use("abilene_estimate")
    with np.errstate(over="ignore"):  # such a cell becomes infinite, and is refused as that
        measured, estimates = (
            cells[:, _SERIES.index(series) :: len(_SERIES)].astype("float32")
            for series in ("measured", options.abilene_estimate)
        )
    return Wide(document.name, times, flows, measured, _HUNDRED_BYTES, _STEP, estimates.clip(0))


def _start_of(name: str) -> pd.Timestamp | None:
    match = re.fullmatch(r"x(\d\d)(\.\w+)*", PurePath(name).name, re.IGNORECASE)
    if match and 1 <= int(match[1]) <= len(_WEEK_STARTS):
        return pd.Timestamp(f"2004-{_WEEK_STARTS[int(match[1]) - 1]}", tz="UTC")
    return None


def routing_kind(document: Document) -> str | None:
    """Which of `A`, `links`, `demands` and `topology` this is, judged by its first line."""
    openings = {
        "A": r"# routing matrix|(#.*\s+)*+[^\s,]+,[^\s,]+ [^\s,]+,[^\s,]+ \d+ \d+ [\d.]+\s",
        "links": r"# link\(x,y\) link_index",
        "demands": r"# dmd\(s,d\)",
        "topology": r"router\s*\n",
    }
    opening = document.opening[:400]
    return next((kind for kind, pattern in openings.items() if re.match(pattern, opening)), None)


def read_shares(document: Document) -> list[tuple[tuple[str, str], tuple[str, str], float]]:
    """The link, the flow and the share in each line of `A`, without the links in and out."""
    shares = []
    for number, fields in _data_lines(document):
        try:
            link, flow, _, _, share = fields
            (source, target), (origin, destination) = link.split(","), flow.split(",")
            if not 0 <= float(share) <= 1:
                raise ValueError(share)
        except ValueError:
            raise document.damaged(f"line {number} is not a link, a flow and a share") from None
        if "*" not in (source, target):
            shares.append(((source, target), (origin, destination), float(share)))
    return shares


def read_topology_links(document: Document) -> list[tuple[str, str, str, str]]:
    """The ends, the OSPF weight and the kb/s of each link in the `link` section."""
    links, is_link = [], False
    for number, fields in _data_lines(document):
        if len(fields) == 1:
            is_link = fields == ["link"]
        elif is_link and len(fields) == 4:
            links.append((fields[0], fields[1], fields[3], fields[2]))
        elif is_link:
            raise document.damaged(f"line {number} is not two nodes, a capacity and a weight")
    return links


def _data_lines(document: Document) -> list[tuple[int, list[str]]]:
    lines = enumerate(map(str.split, document.text().splitlines()), 1)
    return [(number, fields) for number, fields in lines if fields and fields[0][0] != "#"]
