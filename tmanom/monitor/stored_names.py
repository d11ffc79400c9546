"""The names under which the model and the tracker are stored.

A field is declared as `name`, or as `name=attribute` where the code calls it otherwise. So a rename
in the code changes only what follows the `=`. A new field needs a default, which older records
then get, and a field that is gone is passed over. Raise a version when a name changes its meaning.
"""

from tmanom.detector.model import Model, Usual
from tmanom.detector.multiview.levels import Levels
from tmanom.detector.multiview.matched_filters import MatchedFilters
from tmanom.detector.multiview.measure import MeasureScorer
from tmanom.detector.multiview.run import Memory
from tmanom.detector.multiview.scorer import MultiViewScorer
from tmanom.detector.multiview.second_view import ByClock, BySameTime
from tmanom.detector.multiview.series import Series
from tmanom.detector.multiview.signatures import Signatures
from tmanom.detector.multiview.standard import Standardiser
from tmanom.detector.multiview.subspace import Subspace
from tmanom.detector.multiview.terms import Term
from tmanom.detector.pca import Projector
from tmanom.detector.rolling import RollingFit
from tmanom.detector.routes import Routes
from tmanom.events.beside.calibration import Calibration
from tmanom.events.beside.check import LinkCheck
from tmanom.events.beside.unrecorded import Mismatch, UnrecordedWatch
from tmanom.events.beside.verdict import Verdict
from tmanom.events.event import Culprit, Event, LinkLoad, Rates, Trace, Trigger
from tmanom.events.faults import FaultWatch, Silence
from tmanom.events.links.open_event import LinkEvent, LinkSide
from tmanom.events.links.pattern import Pattern, Share
from tmanom.events.location import Location
from tmanom.events.measures import MeasureTrackers
from tmanom.events.normal import Side
from tmanom.events.open_event import OpenEvent
from tmanom.events.plainest import Claim, PlainestMeasure
from tmanom.events.trace import TraceSums
from tmanom.events.tracker import EventTracker
from tmanom.monitor.codec import Record, Schema
from tmanom.subspace.cca import Cca
from tmanom.subspace.deep_cca import DeepCca, Encoder, Network
from tmanom.traffic.matrix import Flow, TrafficMatrix
from tmanom.traffic.routing import Routing

_FLOW = Record("flow", Flow, "origin destination")
_OPEN_EVENT = (
    "event location sides sums grew_at seen_until slow=is_slow grown_to peak_size sizes "
    "last_size back=is_back outage=is_outage was_outage forget_at"
)
_SIDE = "sign flows columns sources before noise day shape load scale level steady=is_steady"

# A model of another version is fitted anew from the stored traffic, so nothing is lost with it.
MODEL = Schema(
    version=1,
    records=(
        Record("rolling-fit", RollingFit, "position model fitted_at shortfall"),
        Record("model", Model, "nodes flows usual scorer limit measure links routes"),
        Record("routes", Routes, "routing usual covariance"),
        Record("usual", Usual, "total day"),
        Record("pca-scorer", Projector, "mean axes"),
        Record("multi-view-scorer", MultiViewScorer, "measures=parts"),
        Record("measure-scorer", MeasureScorer, "series subspace tails memory"),
        Record("series", Series, "flows nodes measure unit per_bit filters"),
        Record("matched-filters", MatchedFilters, "signatures precision usual_spread deviation"),
        Record("signatures", Signatures, "starts links shares link_count node_count"),
        Record("term", Term, "level rose span"),
        Record("memory", Memory, "end levels logs factors rests"),
        Record("levels", Levels, "level noise held stale"),
        Record(
            "subspace",
            Subspace,
            "method components second_view=second standardiser weights correlations "
            "node_loadings node_noise loadings",
        ),
        Record("standardiser", Standardiser, "start centres deviation"),
        Record("clock-view", ByClock, "name midnight table"),
        Record("same-time-view", BySameTime, "name series routing usual standardiser axes fitted"),
        Record("routing", Routing, "links flows shares weights capacities"),
        Record("cca", Cca, "first_mean second_mean first_weights second_weights correlations"),
        Record("deep-cca", DeepCca, "first second cca trained=is_trained"),
        Record("encoder", Encoder, "mean whitener network"),
        Record("network", Network, "hidden bias readout"),
        _FLOW,
    ),
)

# The normal before an outage may be older than any stored traffic, so this is part of the state's
# format: another version needs a migration.
TRACKER = Schema(
    version=1,
    records=(
        Record("trackers", MeasureTrackers, "bits others plainest restated links"),
        Record("link-check", LinkCheck, "position watch calibrations verdicts explained problem"),
        Record("unrecorded-watch", UnrecordedWatch, "mismatches"),
        Record("mismatch", Mismatch, "event leads touched seen_until"),
        Record(
            "calibration", Calibration, "links bias noise drift floor agreement flows usual total"
        ),
        Record("verdict", Verdict, "confirmed links size_bps"),
        Record("claims", PlainestMeasure, "claims"),
        Record("claim", Claim, "measure flows start end shared"),
        Record("tracker", EventTracker, "events faults earlier"),
        Record(
            "bins",
            TrafficMatrix,
            "start step flows values estimates measures of_volumes source_order of_links loads",
        ),
        Record("faults", FaultWatch, "seen silences"),
        Record("silence", Silence, "event bins announced accepted"),
        Record("open-event", OpenEvent, _OPEN_EVENT),
        Record("side", Side, _SIDE),
        Record("trace-sums", TraceSums, "flows total sums flagged sizes"),
        Record(
            "event",
            Event,
            "id start end kind where peak_time peak_score size_bps observed_bps expected_bps flows "
            "ongoing lasting factor label confidence trace location severity direction outcome "
            "trigger rule muted measure rates links confirmed basis alternatives",
        ),
        Record("culprit", Culprit, "origin destination observed_bps expected_bps"),
        Record("link-load", LinkLoad, "source target observed_bps expected_bps capacity_bps"),
        Record("rates", Rates, "size observed expected packet_bytes expected_packet_bytes"),
        Record("trace", Trace, "flows residual expected spread sizes total"),
        Record("trigger", Trigger, "level span place"),
        Record("location", Location, "scope origin destination left went links"),
        Record("link-event", LinkEvent, f"{_OPEN_EVENT} attributed_at"),
        Record("link-side", LinkSide, f"{_SIDE} pattern vital"),
        Record(
            "pattern",
            Pattern,
            "location direction loads weights noise touched shares usual alternatives "
            "failure=is_failure",
        ),
        Record("share", Share, "flow usual change"),
        _FLOW,
    ),
)
