"""Queries for snmp_exporter's counters, whose names tell their direction, unit and width."""

import re
from dataclasses import replace

from tmanom.ingest.collectors.servers import promql
from tmanom.ingest.options import ReadOptions

_DIRECTION = re.compile(r"(if(?:HC)?)(In|Out|\(In\|Out\)|\(Out\|In\))(?=Octets|UcastPkts)")
_OCTETS = re.compile(r"if(HC)?[\w(|)]{2,8}Octets")


def by_direction(query: str) -> dict[str, str]:
    """The query for each direction, if it names one counter; else the query, under no direction.

    One query cannot give both, since rate() and timestamp() drop the name that tells them apart.
    """
    if len({match[2] for match in _DIRECTION.finditer(query)}) != 1:
        return {"": query}
    ways = ("In", "Out") if _DIRECTION.findall(query)[0][1] == "In" else ("Out", "In")
    return {way.lower(): _DIRECTION.sub(rf"\g<1>{way}", query) for way in ways}


def with_implied_flags(options: ReadOptions) -> ReadOptions:
    """Bare octets are counters, and their plain rate is in bytes a second."""
    query = options.query or ""
    if not (octets := _OCTETS.search(query)):
        return options
    if promql.is_plain_rate(query):
        return replace(options, unit=options.unit or "B/s")
    if promql.is_selector(query) and not promql.names_recorded_rate(query):
        bits = options.counter_bits or (None if octets[1] else 32)
        return replace(options, counters=True, counter_bits=bits)
    return options
