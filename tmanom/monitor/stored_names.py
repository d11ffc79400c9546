"""The names under which the tracker is stored.

A field is declared as `name`, or as `name=attribute` where the code calls it otherwise. So a rename
in the code changes only what follows the `=`. A new field needs a default, which older records
then get, and a field that is gone is passed over. Raise a version when a name changes its meaning.
"""

from tmanom.monitor.codec import Record, Schema

_OPEN_EVENT = (
    "event location sides sums grew_at seen_until slow=is_slow grown_to peak_size sizes "
    "last_size back=is_back outage=is_outage was_outage forget_at"
)
_SIDE = "sign flows columns sources before noise day shape load scale level steady=is_steady"

# The normal before an outage may be older than any stored traffic, so this is part of the state's
# format: another version needs a migration.
TRACKER = Schema(
    version=1,
    records=(
        Record(
            "trackers",
            "tmanom.events.measures:MeasureTrackers",
            "bits others plainest restated links",
        ),
        Record(
            "link-check",
            "tmanom.events.beside.check:LinkCheck",
            "position watch calibrations verdicts explained problem",
        ),
        Record("unrecorded-watch", "tmanom.events.beside.unrecorded:UnrecordedWatch", "mismatches"),
        Record(
            "mismatch", "tmanom.events.beside.unrecorded:Mismatch", "event leads touched seen_until"
        ),
        Record(
            "calibration",
            "tmanom.events.beside.calibration:Calibration",
            "links bias noise drift floor agreement flows usual total",
        ),
        Record("verdict", "tmanom.events.beside.verdict:Verdict", "confirmed links size_bps"),
        Record("claims", "tmanom.events.plainest:PlainestMeasure", "claims"),
        Record("claim", "tmanom.events.plainest:Claim", "measure flows start end shared"),
        Record("tracker", "tmanom.events.tracker:EventTracker", "events faults earlier"),
        Record(
            "bins",
            "tmanom.traffic.matrix:TrafficMatrix",
            "start step flows values estimates measures of_volumes source_order network loads",
        ),
        Record("faults", "tmanom.events.faults:FaultWatch", "seen silences"),
        Record("silence", "tmanom.events.faults:Silence", "event bins announced accepted"),
        Record("open-event", "tmanom.events.open_event:OpenEvent", _OPEN_EVENT),
        Record("side", "tmanom.events.normal:Side", _SIDE),
        Record("trace-sums", "tmanom.events.trace:TraceSums", "flows total sums flagged sizes"),
        Record(
            "event",
            "tmanom.events.event:Event",
            "id start end kind where peak_time peak_score size_bps observed_bps expected_bps flows "
            "ongoing lasting factor label confidence trace location severity direction outcome "
            "trigger rule muted measure rates links confirmed basis alternatives resumed",
        ),
        Record(
            "culprit", "tmanom.events.event:Culprit", "origin destination observed_bps expected_bps"
        ),
        Record(
            "link-load",
            "tmanom.events.event:LinkLoad",
            "source target observed_bps expected_bps capacity_bps",
        ),
        Record(
            "rates",
            "tmanom.events.event:Rates",
            "size observed expected packet_bytes expected_packet_bytes",
        ),
        Record("trace", "tmanom.events.event:Trace", "flows residual expected spread sizes total"),
        Record("trigger", "tmanom.events.event:Trigger", "level span place"),
        Record(
            "location",
            "tmanom.events.location:Location",
            "scope origin destination left went links",
        ),
        Record(
            "link-event", "tmanom.events.links.open_event:LinkEvent", f"{_OPEN_EVENT} attributed_at"
        ),
        Record("link-side", "tmanom.events.links.open_event:LinkSide", f"{_SIDE} pattern vital"),
        Record(
            "pattern",
            "tmanom.events.links.pattern:Pattern",
            "location direction loads weights noise touched shares usual alternatives "
            "failure=is_failure",
        ),
        Record("share", "tmanom.events.links.pattern:Share", "flow usual change"),
        Record("flow", "tmanom.traffic.matrix:Flow", "origin destination"),
    ),
)
