"""What the text of a PromQL query tells about its points."""

import re
from dataclasses import replace

from tmanom.ingest.options import ReadOptions

_STRING_OR_COMMENT = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`[^`]*`|#.*""")
_SELECTOR = re.compile(r"[\s(]*[\w:.]*\s*(?:\{[^{}]*\})?[\s)]*")
_AGGREGATION = re.compile(
    r"(?i)(?<![\w:])(?:sum|avg|min|max|count|group|stddev|stdvar|quantile|median|topk|bottomk)"
    r"\s*(?:\(|by\b|without\b)"
)
_RATE = "(?:i?rate|increase|i?delta|deriv)"
# VictoriaMetrics lets a rate go without its range.
_RANGE = re.compile(rf"\[|(?<![\w:]){_RATE}\s*\(")
# Recording rules are by custom named level:metric:operations, as in job:octets:rate5m.
_RECORDED_RATE = re.compile(rf":(?:\w*_)?{_RATE}(?:\d+[smh]\w*)?(?![a-z\d])")
# The names of snmp_exporter's counters tell their direction, unit and width.
_DIRECTION = re.compile(r"(if(?:HC)?)(In|Out|\(In\|Out\)|\(Out\|In\))(?=Octets|UcastPkts)")
_OCTETS = re.compile(r"if(?:HC)?[\w(|)]{2,8}Octets")
_BYTES = re.compile(r"(?:\b|_)(?:bytes|octets)(_total)?\b")  # by custom, a total is a counter


def has_range(query: str) -> bool:
    return bool(_RANGE.search(_code(query)))


def names_recorded_rate(query: str) -> bool:
    return bool(_RECORDED_RATE.search(_code(query)))


def is_plain_rate(query: str) -> bool:
    """Whether it gives a counter's rise a second, with no arithmetic that may change the unit."""
    code = _code(query)
    return bool(re.search(r"(?<![\w:])i?rate\s*\(", code)) and not re.search("[*/]", code)


def aggregates(query: str) -> bool:
    return bool(_AGGREGATION.search(_code(query)))


def is_selector(query: str) -> bool:
    """Whether it gives stored samples. Of any other query, timestamp() is the time asked for."""
    return bool(_SELECTOR.fullmatch(" ".join(_code(query).split())))


def sample_counts(query: str) -> str:
    """The query with the number of samples in place of each rate."""
    return re.sub(rf"(?<![\w:]){_RATE}(?=\s*\()", "count_over_time", query)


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
    snmp, other = _OCTETS.search(query), _BYTES.search(_code(query))
    if (snmp or other) and is_plain_rate(query):
        return replace(options, unit=options.unit or "B/s")
    if (snmp or (other and other[1])) and is_selector(query) and not names_recorded_rate(query):
        bits = options.counter_bits or (32 if snmp and "HC" not in snmp[0] else None)
        return replace(options, counters=True, counter_bits=bits)
    return options


def _code(query: str) -> str:
    return _STRING_OR_COMMENT.sub("", query)
