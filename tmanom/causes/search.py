"""Find the few slices of the records that explain a change.

A slice's excess is its part of the change, and its purity the share of its traffic that is
excess. Values are added one at a time while they raise excess * purity², and then all that keep
nearly the whole excess. The slice is taken out, and the search begins again with what is left.
"""

from collections.abc import Sequence
from typing import NamedTuple

from tmanom.causes.comparison import Comparison, Totals
from tmanom.causes.fields import SIDES, TCP_FLAGS, Slice, Value
from tmanom.causes.question import Rates

MAX_CONTRIBUTORS = 3  # what one sentence can hold, and one person can act on
_MIN_SHARE = 0.1  # of the change, for a contributor
_MIN_GAIN = 1.1  # the factor by which a value must raise the score; less may be noise
_MIN_LAST_RESORT_GAIN = 1.3  # the further factor for a value that says little of who or what
_MAX_HOSTS_SHARE = 0.8  # of a prefix's excess; if a few addresses have more, they are the cause
_MAX_LOST_SHARE = 0.05  # of a slice's excess, for the sake of narrowing it
_MAX_TELLING_SHARE = 0.8  # of the usual traffic; a value that has more singles out nothing
_VECTOR_FIELDS = ("src_port", "tcp_flags", "proto", "dst_net")  # of addresses, only single ones
_MIN_VECTOR_SHARE = 0.2  # of a slice's excess, to be told apart from the rest of it
_MIN_VECTOR_LIFT = 5  # that share, over its share of the usual traffic
_MIN_UNEVEN_SHARE = 0.5  # of the change, which the contributors must explain together
_MIN_PREFIX_ERRORS = 4  # standard errors; among thousands of prefixes, chance alone reaches 3
_MIN_WHOLE_PURITY = 0.75  # of a network that has gone everywhere, and not only at one place


class Found(NamedTuple):
    values: Slice
    totals: Totals


def search(comparison: Comparison) -> list[Found]:
    """The slices in the order found, or none if the change is spread evenly."""
    found: list[Found] = []
    change, rest = comparison.excess(comparison.place), comparison.place
    while len(found) < MAX_CONTRIBUTORS and comparison.excess(rest) >= _MIN_SHARE * change:
        earlier = [values for values, _ in found]
        own = _Growth(comparison, earlier, rest).run()
        if not own or comparison.excess(own.totals.here) < _MIN_SHARE * change:
            break
        uneven = _unevenness(comparison, own.totals.here, rest) * comparison.excess(rest)
        if uneven < _MIN_SHARE * change or _is_chance(comparison, own):
            break
        found.append(own)
        rest = Rates(rest.before - own.totals.here.before, rest.during - own.totals.here.during)
    named = Rates(comparison.place.before - rest.before, comparison.place.during - rest.during)
    if found and _unevenness(comparison, named, comparison.place) >= _MIN_UNEVEN_SHARE:
        return found
    return _gone_everywhere(comparison) if comparison.question.sign < 0 else []


def _is_chance(comparison: Comparison, found: Found) -> bool:
    """A few unrelated records always lie in some prefix. One host with most of it is no chance."""
    shifts = [value.shift for value in found.values.values() if value.field.endswith("_net")]
    excess = comparison.excess(found.totals.here)
    if 0 in shifts and excess >= _MIN_UNEVEN_SHARE * comparison.excess(comparison.place):
        return False
    return any(shifts) and excess < _MIN_PREFIX_ERRORS * found.totals.noise


def _unevenness(comparison: Comparison, part: Rates, whole: Rates) -> float:
    """The share of the whole's change that is left to `part`, once it has changed like the rest."""
    usual = part.before / whole.before if whole.before > 0 else 0.0
    if usual > _MAX_TELLING_SHARE:
        return 0.0
    share = comparison.excess(part) / change if (change := comparison.excess(whole)) > 0 else 1.0
    return (share - usual) / (1 - usual)


def _purity(comparison: Comparison, rates: Rates) -> float:
    larger = max(rates.during, comparison.question.growth * rates.before)
    return max(comparison.excess(rates), 0) / larger if larger > 0 else 0.0


def _score(comparison: Comparison, rates: Rates) -> float:
    return comparison.excess(rates) * _purity(comparison, rates) ** 2


class _Growth:
    """One slice, from all that the `earlier` ones leave to the narrowest that the sums bear out."""

    def __init__(self, comparison: Comparison, earlier: Sequence[Slice], rates: Rates) -> None:
        self._comparison, self._earlier, self._rates = comparison, earlier, rates
        self._least = _MIN_SHARE * comparison.excess(comparison.place)
        self._values: dict[str, Value] = {}
        self._usual: dict[Value, float] = {}

    def run(self) -> Found | None:
        while True:
            options = self._options()
            if not (added := self._best(options) or self._shared(options) or self._vector(options)):
                break
            self._values |= {value.field: value for value in added}
            self._rates = min((options[value] for value in added), key=self._comparison.excess)
        if not self._values:
            return None
        if "dst_net" in self._values:
            self._values.pop("dst_as", None)  # it is the user's own, or a customer's
        found = Found(self._values, self._comparison.totals(self._values, self._earlier))
        return self._with_destination(found, options)

    def _options(self) -> dict[Value, Rates]:
        options = self._comparison.values(self._values, self._earlier, self._least)
        for side in SIDES:  # the last half of an address means nothing without the first
            net = self._values.get(f"{side}_net")
            if net is None or net.shift:
                options = {v: rates for v, rates in options.items() if v.field != f"{side}_host"}
        return options

    def _best(self, options: dict[Value, Rates]) -> list[Value]:
        """The value that raises the score most."""

        def score(value: Value) -> float:
            handicap = _MIN_LAST_RESORT_GAIN if _is_last_resort(value) else 1
            return _score(self._comparison, options[value]) / handicap

        likely = (value for value in options if not self._is_few_hosts(value, options))
        best = max(likely, key=score, default=None)
        is_gain = best and score(best) > _MIN_GAIN * _score(self._comparison, self._rates)
        return [best] if best and is_gain else []

    def _is_few_hosts(self, prefix: Value, options: dict[Value, Rates]) -> bool:
        """Any few addresses lie in some prefix."""
        if not prefix.shift:
            return False
        hosts = [
            self._comparison.excess(rates)
            for host, rates in options.items()
            if (host.field, host.shift) == (prefix.field, 0)
            and host.number >> prefix.shift == prefix.number
        ]
        largest = sum(sorted(hosts)[-MAX_CONTRIBUTORS:])
        return largest > _MAX_HOSTS_SHARE * self._comparison.excess(options[prefix])

    def _shared(self, options: dict[Value, Rates]) -> list[Value]:
        """The values that nearly all of the excess has. Without them a filter would harm others."""
        shared = _finest_shared(self._comparison, self._rates, options)
        is_fall = self._comparison.question.sign < 0  # which nobody filters
        doubtful = [value for value in shared if is_fall or _is_network(value)]
        usual = self._usual_shares(doubtful)
        return [v for v in shared if v not in doubtful or usual[v] <= _MAX_TELLING_SHARE]

    def _vector(self, options: dict[Value, Rates]) -> list[Value]:
        """Of a rise that is several attacks or has several victims, the largest.

        The last contributor takes all that is left, and one conversation is one cause.
        """
        comparison, values = self._comparison, self._values
        ends = [values.get(f"{side}_net") for side in SIDES]
        is_conversation = all(end and not end.shift for end in ends)
        is_last = len(self._earlier) == MAX_CONTRIBUTORS - 1
        if comparison.question.sign < 0 or is_conversation or is_last or not values:
            return []
        whole = comparison.excess(self._rates)
        shares = {
            value: comparison.excess(rates) / whole
            for value, rates in options.items()
            if value.field in _VECTOR_FIELDS and not (value.shift or _is_last_resort(value))
        }
        parts = [
            value
            for value, share in shares.items()
            if share >= _MIN_VECTOR_SHARE and (1 - share) * whole >= self._least
        ]
        usual = self._usual_shares(parts)
        unusual = [value for value in parts if shares[value] >= _MIN_VECTOR_LIFT * usual[value]]
        return [max(unusual, key=shares.__getitem__)] if unusual else []

    def _with_destination(self, found: Found, options: dict[Value, Rates]) -> Found:
        """A prefix that all the place's traffic has may still set it apart from other places."""
        comparison = self._comparison
        shared = _finest_shared(comparison, self._rates, options)
        prefix = next((value for value in shared if value.field == "dst_net"), None)
        if prefix is None or comparison.question.sign < 0:
            return found
        values = {**found.values, "dst_net": prefix}
        totals = comparison.totals(values, self._earlier)
        narrow, wide = totals.everywhere, found.totals.everywhere
        if _score(comparison, narrow) >= (1 - _MAX_LOST_SHARE) * _score(comparison, wide):
            return Found(values, totals)
        return found

    def _usual_shares(self, values: Sequence[Value]) -> dict[Value, float]:
        self._usual |= self._comparison.usual([v for v in values if v not in self._usual])
        return self._usual


def _is_last_resort(value: Value) -> bool:
    """An interface, a size, or the flags of any connection that carries data."""
    if value.field == "tcp_flags":
        return all(value.number & TCP_FLAGS[letter] for letter in "AP")
    return value.field in ("src_if", "dst_if", "size")


def _is_network(value: Value) -> bool:
    return value.field.endswith("_as") or value.shift > 0


def _finest_shared(
    comparison: Comparison, whole: Rates, options: dict[Value, Rates]
) -> list[Value]:
    """For each field, the narrowest value that keeps nearly all of the excess."""
    excesses = {value: comparison.excess(rates) for value, rates in options.items()}
    # Other traffic may have gone the other way, and hide some of the excess of the whole.
    pure = (
        excesses[v]
        for v in options
        if _purity(comparison, options[v]) >= _purity(comparison, whole)
    )
    least = (1 - _MAX_LOST_SHARE) * max([comparison.excess(whole), *pure])
    finest: dict[str, Value] = {}
    for value in sorted(options, key=lambda value: (value.shift, -excesses[value])):
        if excesses[value] >= least and not _is_last_resort(value):
            finest.setdefault(value.field, value)
    return list(finest.values())


def _gone_everywhere(comparison: Comparison) -> list[Found]:
    """A place that has lost all alike may have carried only one network, which has gone."""
    if _purity(comparison, comparison.place) < _MIN_WHOLE_PURITY:
        return []
    least = _MIN_SHARE * comparison.excess(comparison.place)
    shared = _finest_shared(comparison, comparison.place, comparison.values({}, [], least))
    network = comparison.totals({}, []).everywhere
    for side in reversed(SIDES):
        if values := {v.field: v for v in shared if v.field in (f"{side}_net", f"{side}_as")}:
            totals = comparison.totals(values, [])
            is_gone = _purity(comparison, totals.everywhere) >= _MIN_WHOLE_PURITY
            if is_gone and _unevenness(comparison, totals.everywhere, network) >= _MIN_UNEVEN_SHARE:
                return [Found(values, totals)]
    return []
