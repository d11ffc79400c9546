"""What the text of a PromQL query tells about its points."""

import re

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


def has_range(query: str) -> bool:
    return bool(_RANGE.search(_code(query)))


def names_recorded_rate(query: str) -> bool:
    return bool(_RECORDED_RATE.search(_code(query)))


def is_plain_rate(query: str) -> bool:
    """Whether it gives a counter's rise a second, with no arithmetic that may change the unit."""
    return bool(re.search(r"(?<![\w:])i?rate\s*\(", code := _code(query))) and not (
        re.search("[*/]", code)
    )


def aggregates(query: str) -> bool:
    return bool(_AGGREGATION.search(_code(query)))


def is_selector(query: str) -> bool:
    """Whether it gives stored samples. Of any other query, timestamp() is the time asked for."""
    return bool(_SELECTOR.fullmatch(" ".join(_code(query).split())))


def _code(query: str) -> str:
    return _STRING_OR_COMMENT.sub("", query)
