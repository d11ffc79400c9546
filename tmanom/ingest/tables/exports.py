"""The exports of RRDtool, Cacti and MRTG. Their times end their bins, and they hold rates."""

import json
import re
from dataclasses import replace
from itertools import chain, pairwise
from typing import Any, NamedTuple

import pandas as pd

from tmanom.ingest.context import Context
from tmanom.ingest.files.documents import Document
from tmanom.ingest.grid.steps import MICROSECOND, microseconds, stated_step, step_between
from tmanom.ingest.limits import check_size
from tmanom.ingest.parsing.columns import column_key
from tmanom.ingest.parsing.interfaces import NOT_TRAFFIC, named_by_file
from tmanom.ingest.parsing.units import Unit, find_unit
from tmanom.ingest.readings import Readings
from tmanom.ingest.tables import traffic
from tmanom.ingest.tables.delimited import read_text_table
from tmanom.ingest.tables.headings import header_tests
from tmanom.traffic.quantities import parse_duration

_VALUE = r"(?:-?\d[.,]\d{10}e[+-]\d\d+|-?(?i:nan|inf))"
_XML = re.compile(r"(?:<\?xml[^>]*>)?\s*<xport>")
_JSON = re.compile(r'(?s)\{.*"(?:about"\s*:\s*"RRDtool|legend"\s*:\s*\[)')
_FETCH = re.compile(rf"[\w \t-]+\n\s*\d{{9,10}}: +{_VALUE}")
_GRAPH = re.compile(rf'"time".*\n\s*\d{{9,10}}[,;\t]"{_VALUE}"')
_MRTG = re.compile(r"\d{9,10} -?\d+ -?\d+\s+\d{9,10}(?: \d+){4}\s")
_MAX_FACTS = 40  # lines
_MAX_HEADER = 1 << 20  # characters
# Cacti lists these above its table, in this order and in the user's language.
_CACTI_FACTS = ("title", "verticallabel", "startdate", "enddate", "step", "totalrows", "graphid")
_CACTI_LAYOUT = re.compile(r"(?:.*\n){2}(?:\d{4}-\d\d-\d\d.*\n){2}(?:\d+\n){3}")
_CACTI_MARKS = {"verticallabel", "step", "totalrows", "graphid", "hostid"}  # any two of them


class Export(NamedTuple):
    text: Document  # as a delimited table
    step: pd.Timedelta | None = None
    unit: Unit | None = None
    title: str = ""  # of the graph


def recognises(document: Document) -> bool:
    is_known = any(form.match(document.opening) for form in (_XML, _JSON, _MRTG))
    return bool(is_known or _printed_form(document) or _cacti_facts(document))


def read(document: Document, context: Context) -> Readings:
    export, options = _export_of(document, context), context.options
    tests = header_tests(options)
    if facts := _cacti_facts(document):
        tests.append(lambda cells: cells[0] == facts["header"])
    table = read_text_table(export.text, tests, context, needs_header=True)
    found = traffic.read_text(table, context, export.title)
    step = export.step or found.step or _step_of(found, context)
    if not (found.unit or export.unit or options.unit):
        context.inform(
            "it is read as bit/s. RRDtool often holds bytes a second: then give --unit B/s."
        )
    counts = {
        m: replace(own, times=own.times - step, step=step) for m, own in found.measures.items()
    }
    unit = found.unit or export.unit
    return replace(found, times=found.times - step, step=step, unit=unit, measures=counts)


def _export_of(document: Document, context: Context) -> Export:
    if _XML.match(document.opening):
        root = document.xml()
        meta: dict[str, Any] = {fact.tag: fact.text for fact in root.iterfind("meta/*")}
        meta["legend"] = [entry.text or "" for entry in root.iterfind("meta/legend/entry")]
        rows = [[cell.text or "" for cell in row] for row in root.iterfind("data/row")]
        return _from_xport(document, meta, rows, has_times=root.find("data/row/t") is not None)
    if _JSON.match(document.opening):
        try:
            reply = json.loads(document.text(), parse_float=lambda text: f"{float(text):.10e}")
            meta, rows = reply["meta"], [list(row) for row in reply["data"]]
            has_times = bool(rows) and len(rows[0]) > len(meta["legend"])
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            raise document.damaged(error) from error
        return _from_xport(document, meta, rows, has_times=has_times)
    if _MRTG.match(document.opening):
        return _from_mrtg(document, context)
    if _printed_form(document) is _FETCH:
        names, *rows = (
            line.replace(":", " ").split() for line in document.text().splitlines() if line.strip()
        )
        rows = [row for row in rows if row != names]
        return Export(Document.of_rows(document.name, [["time", *names], *rows]))
    return _from_cacti(document, context)


def _printed_form(document: Document) -> re.Pattern[str] | None:
    """Whether `rrdtool fetch` or `rrdtool graph` wrote it. Its header may be long."""
    if not re.match(r'"time"|[\w \t-]+(?:[\r\n]|$)', document.opening):
        return None
    with document.open_text() as stream:
        start = stream.read(_MAX_HEADER).lstrip()
    return next((form for form in (_FETCH, _GRAPH) if form.match(start)), None)


def _cacti_facts(document: Document) -> dict[str, str]:
    """Those above its table, and as `header` the heading of its times. Empty for another file."""
    lines = document.opening.splitlines()[:_MAX_FACTS]
    cells = (re.split(r'"? *[,;|\t] *"?', line.strip('" ')) for line in lines)
    rows = [row for line in cells if (row := [*filter(None, line)])]
    first_data = next((at for at, row in enumerate(rows) if re.match(r"\d+\D\d+\D", row[0])), 0)
    if not rows:
        return {}
    header = rows[first_data - 1]
    rows = [row for row in rows[: first_data - 1] if len(row) < 4]
    values = [",".join(row[1:]) for row in rows]
    # A fact's value is the cell after its name or, where columns were moved, the one before.
    pairs = chain.from_iterable(chain(pairwise(row[::-1]), pairwise(row)) for row in rows)
    facts = {column_key(key): value for key, value in pairs}
    if _CACTI_LAYOUT.match("\n".join([*values, ""])):
        facts = dict(zip(_CACTI_FACTS, values, strict=False))
    return facts | {"header": header[0]} if len(facts.keys() & _CACTI_MARKS) > 1 else {}


def _from_cacti(document: Document, context: Context) -> Export:
    """Also what `rrdtool graph` writes, which has no facts."""
    facts, flag = _cacti_facts(document), context.options.unit
    unit = find_unit(label := facts.get("verticallabel", ""))
    unit = unit and unit._replace(is_rate=True)  # a graph's bytes are those of a second
    # A person typed the label, so the flag comes first.
    if NOT_TRAFFIC.search(label) and not (unit or flag):
        raise context.error(
            f"its label, {label!r}, is no rate of traffic. If it is wrong, give --unit."
        )
    if label and not (unit or flag):
        context.warn("its label, %r, is no unit. It is read as bit/s; if not, give --unit.", label)
    elif unit and flag and find_unit(flag) != unit:
        context.warn("its label says %s, but it is read as --unit %s.", label, flag)
    step = stated_step(facts.get("step"), document.name)
    return Export(document, step, None if flag else unit, facts.get("title", ""))


def _from_xport(
    document: Document, meta: dict[str, Any], rows: list[list[str]], *, has_times: bool
) -> Export:
    check_size(len(rows), len(meta["legend"]))
    try:
        start, end, step = (int(meta[key]) for key in ("start", "end", "step"))
        steps = (end - start) // step
    except (KeyError, ValueError, TypeError, ArithmeticError):
        raise document.damaged("it lacks its start, end or step") from None
    if not has_times:
        # Versions differ in whether the start is that of the first bin, or its end.
        if len(rows) not in (steps, steps + 1):
            raise document.error("its rows do not fill its span. Export it again with --showtime.")
        rows = [[str(end - step * (len(rows) - at)), *row] for at, row in enumerate(rows, 1)]
    header = ["time", *(" ".join(str(name).split()) for name in meta["legend"])]
    text = Document.of_rows(document.name, [header, *rows])
    return Export(text, stated_step(str(step), document.name))


def _from_mrtg(document: Document, context: Context) -> Export:
    """Below the last counters come a time, the mean bytes a second in and out, and their peaks.

    The newest rows are those of single polls, and the old ones average ever longer spans. A new
    log is filled with zeros, and its first bin is measured only in part.
    """
    rows = [cells[:3] for line in document.text().splitlines() if len(cells := line.split()) == 5]
    rows = [row for row in rows if row[0].isdecimal() and int(row[0]) % 300 == 0]
    times = [int(row[0]) for row in rows]
    fine = next((at for at, (a, b) in enumerate(pairwise(times)) if a - b > 300), len(rows))
    used = max((at for at, row in enumerate(rows) if row[1:] != ["0", "0"]), default=0)
    if used > fine:
        context.skip("its older rows are averages of 30 minutes and more.", used - fine)
    is_new = used + 1 < len(rows)
    kept = rows[: min(fine, used) if is_new else fine]
    name = "" if context.options.links else named_by_file(document.name)[1].replace("_", " ")
    text = Document.of_rows(document.name, [["time", f"{name} in", f"{name} out"], *kept])
    return Export(text, pd.Timedelta(minutes=5), None if context.options.unit else Unit(8.0))


def _step_of(readings: Readings, context: Context) -> pd.Timedelta:
    if found := step_between(microseconds(readings.times.dropna())):
        return found * MICROSECOND
    if not context.options.step:
        raise context.error("one time does not show how long a bin is. Give --step.")
    return parse_duration(context.options.step, "--step")
