"""--sampling-rate: the rate of the flow records that state none."""

import logging
import re

import pyarrow as pa

from tmanom.errors import UsageError
from tmanom.ingest.collectors.node_map import NodeMap, Prefix, key_of
from tmanom.ingest.collectors.sums.database import Sums
from tmanom.ingest.options import ReadOptions

log = logging.getLogger(__name__)

Rates = dict[Prefix | str, int]  # by exporter; the rate for all the rest has the key ""
_MAX_NAMED_EXPORTERS = 5


def given_rates(options: ReadOptions) -> Rates:
    rates = {}
    for text in options.sampling_rate or ():
        exporter, _, rate = str(text).rpartition("=")
        if not (match := re.fullmatch(r"(?:1[:/])?([1-9]\d{0,8})", rate.strip())):
            raise UsageError(f"--sampling-rate: write {text!r} as 1000 or as 192.0.2.1=1000.")
        rates[key_of(exporter)] = int(match[1])
    return rates


def find_rates(sums: Sums, rates: Rates, nodes: NodeMap, *, expected: bool) -> None:
    """Make the table `rates`, of the exporters that state no rate but were given one.

    If rates are `expected` in the records, the exporters that have neither get a warning.
    """

    def rate_of(exporter: str) -> int | None:
        keys = (key_of(exporter), key_of(nodes.node_of(exporter)), "")
        return next((rates[key] for key in keys if key in rates), None)

    silent = sums.rows("SELECT DISTINCT coalesce(exporter, '') FROM sums WHERE NOT states_rate")
    found = {exporter: rate_of(exporter) for (exporter,) in sorted(silent)}
    senders, factors = pa.array([*found], pa.string()), pa.array([*found.values()], pa.int64())
    sums.database.register("rates", pa.table([senders, factors], ["sender", "rate"]))
    if expected and (names := [exporter for exporter, rate in found.items() if not rate]):
        more = len(names) - _MAX_NAMED_EXPORTERS
        log.warning(
            "%s%s sent records with no sampling rate; they count as unsampled. "
            "Give --sampling-rate %s=N (1 if it does not sample).",
            *(", ".join(names[:_MAX_NAMED_EXPORTERS]), f" and {more} more" * (more > 0), names[0]),
        )
