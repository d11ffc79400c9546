"""A list of links: their ends, and perhaps their IGP weights, capacities and interfaces."""

import logging
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from tmanom.arrays import Floats
from tmanom.errors import UsageError
from tmanom.ingest.context import Context
from tmanom.ingest.files.documents import Document
from tmanom.ingest.files.workbooks import first_table
from tmanom.ingest.options import DecimalMark, ReadOptions
from tmanom.ingest.parsing.cells import place
from tmanom.ingest.parsing.columns import find_column
from tmanom.ingest.parsing.flows import DESTINATIONS, ORIGINS
from tmanom.ingest.parsing.interfaces import INTERFACES, ROUTERS
from tmanom.ingest.parsing.numbers import parse_numbers
from tmanom.ingest.parsing.units import Unit, find_unit, parse_rate, split_unit
from tmanom.ingest.research import abilene
from tmanom.ingest.research.snapshots import read_totem_links
from tmanom.ingest.tables.delimited import read_table
from tmanom.traffic.routing import OUTSIDE, by_link

log = logging.getLogger(__name__)

LEFT_OUT = "-"  # the neighbour of an interface that is not wanted
_NEIGHBOURS = ("neighbour", "neighbor", "peer", "remote", "remote router", "remote device")
_COLUMNS = {
    "source": (*ORIGINS, "a", "node a", "a end", "node1", "x", *ROUTERS),
    "target": (*DESTINATIONS, "b", "z", "node b", "b end", "z end", "node2", "y", *_NEIGHBOURS),
    "weight": [
        f"{protocol} {word}"
        for protocol in ("", "igp", "ospf", "isis", "link")
        for word in ("weight", "metric", "cost", "")
        if word or protocol not in ("", "link")
    ],
    "capacity": ("capacity", "link capacity", "bandwidth", "speed", "ifspeed", "ifhighspeed"),
    "interface": (*INTERFACES, "local interface", "source interface"),
    "address": ("address", "instance", "polled as"),
    "file": ("file", "file name"),
}
_MIN_BARE_CAPACITY = 1e6  # bit/s; a smaller bare number is likelier in Mb/s or Gb/s


class LinkList(NamedTuple):
    document: Document
    table: pd.DataFrame  # text, under the keys of `_COLUMNS`; empty where the file has none
    capacity_unit: Unit | None = None  # of bare numbers

    def wanted(self) -> "LinkList":
        return self._replace(table=self.table[self.table["target"] != LEFT_OUT])

    @property
    def is_edge(self) -> pd.Series:
        return (self.table[["source", "target"]] == OUTSIDE).any(axis=1)

    @property
    def nodes(self) -> list[str]:
        return [*self.table["source"], *self.table["target"]]

    def link_capacities(self, spell: Callable[[str], str]) -> dict[tuple[str, str], float]:
        """Of all the parallel members of each link together."""
        ends = [(spell(a), spell(b)) for a, b in self.table[["source", "target"]].to_numpy()]
        return {link: sum(own) for link, own in by_link(ends, self.capacities()[0]).items()}

    def weights(self, decimal: DecimalMark | None) -> Floats:
        """Of the links inside the network."""
        table, name = self.table[~self.is_edge], self.document.name
        if table.empty:
            raise self.document.error("it has no links. List them as source,target,weight.")
        context = Context(ReadOptions(decimal=decimal), name)
        weights = parse_numbers(table[["weight"]], context)[0][:, 0]
        if np.isnan(weights).all():
            log.warning("%s gives no IGP weights, so paths are those of fewest hops.", name)
            weights = np.ones(len(table))
        has_ends = (table[["source", "target"]] != "").all(axis=1).to_numpy()
        if not (good := (weights > 0) & np.isfinite(weights) & has_ends).all():
            raise self.document.error(
                f"the link at {place(table, int(good.argmin()))} is incomplete. "
                "Give it two nodes and a weight above 0."
            )
        return weights

    def capacities(self) -> tuple[Floats, str | None]:
        """Each row's bit/s, NaN where it is not known, and what is wrong with those given."""
        cells = self.table["capacity"]
        rates = np.array([_capacity(cell, self.capacity_unit) for cell in cells])
        unread = np.isnan(rates) & ~cells.str.fullmatch("(?i)|-|0|n/?a").to_numpy()
        if not unread.any():
            return rates, None
        row = int(unread.argmax())
        return rates, (
            f"capacities are left out ({unread.sum():,}), such as {cells.iloc[row]!r} at "
            f"{place(self.table, row)}. Write each with its unit, as in 10G or 2.5 Gb/s."
        )


def read_link_list(document: Document, decimal: DecimalMark | None) -> LinkList:
    """From a table, Abilene's topology or TOTEM's."""
    document = first_table(document, decimal)
    columns = ["source", "target", "weight", "capacity"]
    if abilene.routing_kind(document) == "topology":
        table = pd.DataFrame(abilene.read_topology_links(document), columns=columns)
        unit = find_unit("kb/s")
    elif document.opening.startswith("<"):
        links, stated = read_totem_links(document)
        table, unit = pd.DataFrame(links, columns=columns), find_unit(stated)
    else:
        table, unit = _from_table(document)
    table = table.reindex(columns=list(_COLUMNS)).astype("str").fillna("")
    return LinkList(document, table, unit)


def _from_table(document: Document) -> tuple[pd.DataFrame, Unit | None]:
    table = read_table(document, _is_header)
    if isinstance(table.columns, pd.RangeIndex):
        if table.shape[1] == 3 and str(table.iat[0, 2])[:1].isdigit():
            return table.set_axis(["source", "target", "weight"], axis=1), None
        raise document.error(
            "it is neither a routing matrix nor a list of links. "
            "Head a list's columns source,target,weight."
        )
    table = table.loc[:, ~table.columns.duplicated()]
    headings = {split_unit(heading)[0]: heading for heading in table.columns}
    found = {}
    for key, names in _COLUMNS.items():
        if name := find_column(headings, *names):
            found[key] = headings.pop(name)
    if not found.keys() & {"weight", "interface"} and any(headings):
        raise document.error("none of its columns is the IGP weight. Head that one `weight`.")
    capacity = found.get("capacity", "")
    unit = find_unit("Mb/s") if find_column([capacity], "ifhighspeed") else split_unit(capacity)[1]
    table = table[list(found.values())].set_axis(list(found), axis=1)
    # A row of units or of totals names no node.
    is_remark = table["source"].str.fullmatch("(?i)(total|sum)?:?") & (table["target"] == "")
    return table[~is_remark], unit


def _is_header(cells: list[str]) -> bool:
    names_ends = all(find_column(cells, *_COLUMNS[end]) for end in ("source", "target"))
    return names_ends and not any(cell[:1].isdigit() for cell in cells)  # A,B,10 is a link


def _capacity(cell: str, unit: Unit | None) -> float:
    """`10G`, `2,5 Gb/s`, `100GbE`, `4x10G`, or a bare number in `unit`."""
    cell = re.sub(r"(?<=\d)[, ](?=\d{3}\b)", "", cell).replace(",", ".")
    match = re.fullmatch(r"(?i)(?:(\d+) ?[x*] ?)?(.*?)(?:(?<=g)(?:ig)?b?e)?", cell, re.DOTALL)
    assert match
    try:
        rate = int(match[1] or 1) * parse_rate(match[2])
    except UsageError:
        return np.nan
    if not match[2][-1].isdigit():
        return rate or np.nan
    if unit:
        return rate * unit.bits or np.nan
    return rate if rate >= _MIN_BARE_CAPACITY else np.nan
