"""Which column of a flow record holds what: each collector's own names, or the user's."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tmanom.errors import InputError, UsageError
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.parsing.columns import find_column
from tmanom.ingest.parsing.units import BYTES, unit_in

NFDUMP_COMMAND = "nfdump -R FOLDER -o 'csv:%tsr,%ter,%ra,%nhb,%sas,%das,%pkt,%byt'"


class Condition(NamedTuple):
    column: str
    operator: str
    value: str


@dataclass(frozen=True)
class Columns:
    """A table's own names for the parts of a record."""

    start: str | None  # None: the time is in the file's name
    end: str | None
    duration: str | None
    exporter: str
    origin: str
    destination: str
    size: str
    sampling: str | None
    conditions: tuple[Condition, ...] = ()


@dataclass(frozen=True)
class Layout:
    """The names that a collector gives to each part, best first, in any case or punctuation."""

    marks: str  # with a size, any one of these identifies the collector
    start: str
    end: str = ""
    duration: str = ""
    exporter: str = ""
    origin: str = ""  # stands in where there is no exporter
    destination: str = ""
    size: str = "bytes"
    sampling: str = ""


PMACCT = Layout(
    marks="peersrcip peeripsrc stampinserted timestampstart timestampmin",
    start="timestampstart timestampmin stampinserted timestamparrival",
    end="timestampend timestampmax",
    exporter="peersrcip peeripsrc",
    origin="srcas assrc srcnet netsrc",
    destination="peerdstip peeripdst dstas asdst dstnet netdst",
    sampling="samplingrate",
)
NFDUMP = Layout(  # has no sampling column: nfcapd has already scaled the bytes
    marks="ibyt firstseen",
    start="ts firstseen",
    end="te lastseen",
    duration="duration",
    exporter="ra routerip",
    destination="nhb bgpnextip nextip nexthopip dstas",
    size="ibyt bytes inbytes",
)
GOFLOW2 = Layout(
    marks="sampleraddress",
    start="timeflowstartns timeflowstartms timeflowstart timereceivedns timereceived",
    end="timeflowendns timeflowendms timeflowend",
    exporter="sampleraddress",
    destination="bgpnexthop nexthop dstas",
    sampling="samplingrate",
)
ANY_TABLE = Layout(
    marks="", start="timestamp time start", origin="origin source", destination="destination"
)


def layout_of(header: Sequence[str], options: ReadOptions) -> Layout | None:
    """The collector that wrote this header; None if it is not one of flow records."""
    for layout in (GOFLOW2, NFDUMP, PMACCT):
        if _first(layout.marks, header) and _first(layout.size, header):
            return layout
    # Aggregated by AS or by prefix, pmacct's CSV has only its capitals to show for itself.
    if list(header[-2:]) == ["PACKETS", "BYTES"] and _first(PMACCT.origin, header):
        return PMACCT
    return ANY_TABLE if options.bytes_column else None


def columns_of(header: Sequence[str], layout: Layout, options: ReadOptions, name: str) -> Columns:
    """Match `header` to the parts of a record. A column that the user names comes first."""
    listing = f"Its columns are {', '.join(header[:60])}."

    def named(given: str, flag: str) -> str:
        found = given if given in header else find_column(header, given)
        if found is None:
            raise InputError(f"{flag}: {name} has no column {given!r}. {listing}")
        return found

    def optional(part: str, given: str | None, usual: str) -> str | None:
        return named(given, f"--{part}-column") if given else _first(usual, header)

    def needed(part: str, given: str | None, usual: str) -> str:
        if found := optional(part, given, usual):
            return found
        if layout is NFDUMP:
            raise InputError(
                f"{name} names no router or next hop: nfdump's default CSV has had none since "
                f"1.7.5. Export the records with: {NFDUMP_COMMAND}"
            )
        raise InputError(f"{name}: name the records' {part} with --{part}-column. {listing}")

    size = needed("bytes", options.bytes_column, layout.size)
    if len(size) > 1 and unit_in(size) not in (None, BYTES):
        raise InputError(f"{name}: {size!r} is not in bytes. Give a --bytes-column that is.")
    find_start = optional if layout is PMACCT else needed
    origin = needed("origin", options.origin_column, f"{layout.exporter} {layout.origin}")
    return Columns(
        start=find_start("time", options.time_column, layout.start),
        # The collector's end does not belong with another start, such as the time of arrival.
        end=optional("end", options.end_column, "" if options.time_column else layout.end),
        duration=None if options.time_column else _first(layout.duration, header),
        exporter=_first(layout.exporter, header) or origin,
        origin=origin,
        destination=needed("destination", options.destination_column, layout.destination),
        size=size,
        sampling=optional("sampling", options.sampling_column, layout.sampling),
        conditions=tuple(
            each._replace(column=named(each.column, "--where")) for each in conditions(options)
        ),
    )


def conditions(options: ReadOptions) -> tuple[Condition, ...]:
    parsed = []
    for text in options.where or ():
        if not (match := re.fullmatch(r"([^=]+?) *(!?=) *(.*)", text.strip(), re.DOTALL)):
            raise UsageError(f"--where: write {text!r} as NAME=VALUE or NAME!=VALUE.")
        parsed.append(Condition(*match.groups()))
    return tuple(parsed)


def _first(names: str, header: Iterable[str]) -> str | None:
    return find_column(header, *names.split())
