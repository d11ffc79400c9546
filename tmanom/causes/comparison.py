"""The records during an event against those before it. The database sums, and only sums travel."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import pandas as pd

from tmanom.causes.dialects import Dialect
from tmanom.causes.fields import NUMBERS, SIDES, Slice, Value, keys
from tmanom.causes.question import Question, Rates
from tmanom.ingest.context import Span

NO_FIELDS = "the records hold no addresses, ports or AS numbers"
GONE = "the records of that time are gone"
_MIN_FOUND_SHARE = 0.8  # of the matrix's traffic; with less, some of its records have gone
# The search looks at about this many records of each time, drawn in proportion to their size
# (threshold sampling, after Duffield, Lund and Thorup). A slice's sum is then off by at most 0.5%
# of the place's traffic, as a standard error, and a million sources cost no more than a thousand.
_SAMPLE_RECORDS = 10_000
_MAX_VALUES = 2000  # in one answer, largest change first
_SHIFTS = (0, *range(2, 33))  # IPv4 from /32 to /8, and IPv6 from /64 to /32
_WIDEST_IPV4_SHIFT = 24
_SIZES = {
    "bits": "8 * tm_bytes * tm_factor",
    "packets": "tm_packets * tm_factor",
    "flows": "tm_flows",
}


class NoCauseError(Exception):
    """The records cannot tell. Its text is the reason."""


class Records(NamedTuple):
    """Rows as `counted_records` gives them, with `fields.cells`."""

    query: str
    dialect: Dialect
    frame: Callable[[str, list[str]], pd.DataFrame]
    literal: Callable[[str], str]
    keep: Callable[[str, str], str]  # from a query that is often asked, and a name, to a table


class Totals(NamedTuple):
    """Of one slice, from all records and not from the sample."""

    here: Rates  # at the place, without the earlier slices
    noise: float  # the standard error of that excess, had its records come by chance
    everywhere: Rates
    usual_bps: float  # everywhere, before
    packet_bytes: float | None  # this and the rest are of the time when it ran, at the place
    addresses: dict[str, int]  # by side
    labels: dict[str, str]


class Comparison:
    def __init__(self, records: Records, question: Question) -> None:
        self.question, self._records = question, records
        self._rows = records.keep(self._compared(), "compared")
        query = f"""SELECT sum(if(tm_is_here, tm_before, 0)), sum(if(tm_is_here, tm_during, 0)),
            sum(tm_usual_bps), min(tm_detail_cell), max(tm_detail_cell) FROM {self._rows}"""
        *rates, self.network_bps, least_detail, most_detail = self._row(query, 5)
        self.place = Rates(*rates)
        if any(
            own < _MIN_FOUND_SHARE * told for own, told in zip(rates, question.rates, strict=True)
        ):
            raise NoCauseError(GONE)
        if least_detail < max(most_detail, 1):  # what only the later ones name would look new
            raise NoCauseError(f"some of {NO_FIELDS}" if most_detail else NO_FIELDS)
        if self.excess(self.place) <= 0:
            raise NoCauseError("the records just before it are no different")
        self._sample = records.keep(self._sampled(), "sampled")

    def excess(self, rates: Rates) -> float:
        """The change in the event's direction, beyond what the time of day brings."""
        return self.question.sign * (rates.during - self.question.growth * rates.before)

    def values(self, within: Slice, earlier: Sequence[Slice], least: float) -> dict[Value, Rates]:
        """The values that narrow `within` and hold `least` of the change, estimated."""
        question, dialect = self.question, self._records.dialect
        levels = [
            (field, shift)
            for field in NUMBERS
            for shift in (_SHIFTS if field.endswith("_net") else (0,))
            if field not in within or shift < within[field].shift
        ]
        if not levels:
            return {}
        rows = f"(SELECT * FROM {self._sample} WHERE {_condition(within, earlier)})"
        numbers = [dialect.shifted.format(f"tm_{field}_key", shift) for field, shift in levels]
        excess = f"{question.sign} * (sum(tm_during) - {question.growth!r} * sum(tm_before))"
        query = f"""
            SELECT tm_position, tm_value, sum(tm_before), sum(tm_during)
            FROM ({dialect.one_row_each(rows, numbers)}) WHERE tm_value > 0
            GROUP BY tm_position, tm_value HAVING {excess} >= {least!r}
            ORDER BY {excess} DESC LIMIT {_MAX_VALUES}"""
        frame = self._records.frame(query, ["position", "number", "before", "during"])
        found = {
            Value(*levels[int(position)], int(number)): Rates(float(before), float(during))
            for position, number, before, during in frame.itertuples(index=False)
        }
        return {value: found[value] for value in sorted(found) if not _is_too_wide(value)}

    def usual(self, values: Sequence[Value]) -> dict[Value, float]:
        """Each value's share of the place's traffic before the event, estimated."""
        if not (values and self.place.before):
            return dict.fromkeys(values, 0.0)
        sums = (f"sum(if({value.condition()}, tm_before, 0))" for value in values)
        query = f"SELECT sum(tm_before), {', '.join(sums)} FROM {self._sample}"
        total, *rates = self._row(query, 1 + len(values))
        return {value: rate / (total or 1) for value, rate in zip(values, rates, strict=True)}

    def totals(self, values: Slice, earlier: Sequence[Slice]) -> Totals:
        dialect, question = self._records.dialect, self.question
        here = f"tm_is_here AND {_condition({}, earlier)}"
        ran = f"{here} AND {'tm_during' if question.sign > 0 else 'tm_before'} > 0"
        is_counted = f"{ran} AND tm_packets BETWEEN 1 AND 1e30"
        part = f"tm_during - {question.growth!r} * tm_before"
        sums = {
            "noise": f"sqrt(sum(if({here}, pow({part}, 2), 0)))",
            "before": f"sum(if({here}, tm_before, 0))",
            "during": f"sum(if({here}, tm_during, 0))",
            "all_before": "sum(tm_before)",
            "all_during": "sum(tm_during)",
            "usual_bps": "sum(tm_usual_bps)",
            "bytes": f"sum(if({is_counted}, tm_bytes * tm_factor, 0))",
            "packets": f"sum(if({is_counted}, tm_packets * tm_factor, 0))",
        }
        for side in SIDES:
            address = f"{dialect.hash}(tm_{side}_net_key, tm_{side}_host_key)"
            sums[side] = dialect.distinct.format(
                f"if({ran} AND tm_{side}_net_key > 0, {address}, NULL)"
            )
            sums[f"{side}_label"] = f"max(tm_{side}_label_cell)"
        named = ", ".join(f"{sql} AS tm_sum{at}" for at, sql in enumerate(sums.values()))
        query = f"SELECT {named} FROM {self._rows} WHERE {_condition(values, [])}"
        row = self._records.frame(query, list(sums)).reindex([0]).astype(object).fillna(0).iloc[0]
        return Totals(
            here=Rates(float(row["before"]), float(row["during"])),
            noise=float(row["noise"]),
            everywhere=Rates(float(row["all_before"]), float(row["all_during"])),
            usual_bps=float(row["usual_bps"]),
            packet_bytes=float(row["bytes"] / row["packets"]) if row["packets"] else None,
            addresses={side: int(row[side]) for side in SIDES},
            labels={side: str(row[f"{side}_label"]) for side in SIDES},
        )

    def _row(self, query: str, width: int) -> list[float]:
        frame = self._records.frame(query, [str(at) for at in range(width)])
        return [float(cell) for cell in frame.reindex([0]).astype(float).fillna(0).iloc[0]]

    def _compared(self) -> str:
        """The records of both times, each with its part of the mean rate before and during."""
        question, records = self.question, self._records
        size = _known(_SIZES[question.measure])
        is_spread = question.measure != "flows"
        near = (f"tm_ended >= {start} AND tm_began < {stop}" for start, stop in question.spans)
        kept = [f"{sql} AS {name}" for name, sql in keys(records.dialect).items()]
        kept += [f"tm_{part}_cell" for part in ("src_label", "dst_label", "detail")]
        return f"""
            SELECT {", ".join(kept)}, tm_began, tm_bytes, tm_packets, tm_factor,
                {self._is_here()} AS tm_is_here,
                {size} * ({_pace(question.before, is_spread=is_spread)}) AS tm_before,
                {size} * ({_pace(question.during, is_spread=is_spread)}) AS tm_during,
                {_SIZES["bits"]} * ({_pace(question.before, is_spread=True)}) AS tm_usual_bps
            FROM ({records.query})
            WHERE tm_ended >= {question.before[0][0]} AND tm_began < {question.during[-1][1]}
                AND ({" OR ".join(near)})"""

    def _is_here(self) -> str:
        literal, place = self._records.literal, self.question.place
        if (None, None) in place:
            return "1 = 1"
        names = {
            "tm_from_node": [one for one, other in place if one and not other],
            "tm_to_node": [other for one, other in place if other and not one],
            "concat(tm_from_node, '->', tm_to_node)": [
                f"{one}->{other}" for one, other in place if one and other
            ],
        }
        tests = (f"{sql} IN ({', '.join(map(literal, own))})" for sql, own in names.items() if own)
        return f"({' OR '.join(tests)})"

    def _sampled(self) -> str:
        before, during = (_SAMPLE_RECORDS / rate if rate else 0.0 for rate in self.place)
        chance = f"least(tm_before * {before!r} + tm_during * {during!r}, 1)"
        names = ", ".join(keys(self._records.dialect))
        draw = f"{self._records.dialect.hash}(tm_began, tm_bytes, {names}) % {1 << 32} / {1 << 32}"
        return f"""
            SELECT {names}, tm_drawn_before AS tm_before, tm_drawn_during AS tm_during FROM (
                SELECT {names}, tm_before / {chance} AS tm_drawn_before,
                    tm_during / {chance} AS tm_drawn_during
                FROM {self._rows} WHERE tm_is_here AND {draw} < {chance}
            )"""


def _pace(spans: Sequence[Span], *, is_spread: bool) -> str:
    """What turns a record's count into its part of the mean rate over `spans`.

    As in the matrix, bytes and packets are spread over a record, and a flow counts at its start.
    """
    seconds = sum(stop - start for start, stop in spans)
    begins = " + ".join(
        f"if(tm_began >= {start} AND tm_began < {stop}, 1, 0)" for start, stop in spans
    )
    if not is_spread:
        return f"({begins}) / {seconds}"
    overlap = " + ".join(
        f"greatest(least(tm_ended, {stop}) - greatest(tm_began, {start}), 0)"
        for start, stop in spans
    )
    return f"if(tm_ended > tm_began, ({overlap}) / (tm_ended - tm_began), {begins}) / {seconds}"


def _known(count: str) -> str:
    """0 in place of NaN."""
    return f"if({count} BETWEEN 0 AND 1e30, {count}, 0)"


def _condition(values: Slice, earlier: Sequence[Slice]) -> str:
    own = [value.condition() for value in values.values()]
    return " AND ".join([*own, *(f"NOT ({_condition(other, [])})" for other in earlier)]) or "1 = 1"


def _is_too_wide(value: Value) -> bool:
    return value.shift > _WIDEST_IPV4_SHIFT and value.prefix.version == 4
