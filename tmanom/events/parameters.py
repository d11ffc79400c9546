"""Every number that decides an event. The detector has its own."""

from dataclasses import dataclass
from datetime import timedelta

MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)
MOST = 0.5  # of a change, or of a place


@dataclass(frozen=True, kw_only=True)
class EventParameters:
    """A share lies between 0 and 1. Deviations are multiples of a series' own noise."""

    # Opening
    # What ran "just before" is a median over this long, which outvotes a change of half an hour.
    recent: timedelta = 90 * MINUTE
    # Share of the detector's gap that must have come since then, for a change to be sudden.
    sudden_share: float = 0.5
    # Share of a claimed change that must remain against the place's own baseline.
    real_share: float = 1 / 3
    # Share of its place's traffic under which a change is none, however calm that is.
    least_change: float = 0.05
    # The same at most, however noisy it is.
    most_noise: float = 1 / 3
    # Share of a change that a bin must have had, for the change to have begun by then.
    onset_share: float = 0.7
    # Deviations by which a flow has plainly changed, and so the most that it says in a vote.
    significant: float = 3.0
    # Share of a flow's rate that stands in for its noise, where the method knows none.
    assumed_noise: float = 0.11
    # Share of the network's usual traffic. So little may have no sampled packet for a while.
    negligible: float = 0.001
    # An outage or a silence that is shorter than this may be one missed poll.
    missed_poll: timedelta = 15 * MINUTE
    # Watched keys are small and bursty, so they must be out of bounds for longer.
    watched_for: timedelta = 30 * MINUTE
    # One that pauses by habit must be down for twice its pauses, but never for longer than this.
    watched_longest: timedelta = 2 * HOUR
    # Least multiple of a watched key's own highest rate that is a flood.
    watched_rise: float = 5.0
    # A change that came slowly must show in the median of this long, and not in one bin alone.
    slow_span: timedelta = 30 * MINUTE
    # The same for a small sudden one, since bins of seconds are mostly noise.
    small_span: timedelta = 5 * MINUTE
    # Share of a slow change that other days must have shown, for it to be ordinary.
    ordinary_share: float = 0.8
    # Share of the days on which a place may have had an incident, and which set no usual low.
    odd_days: float = 0.15
    # The same for a watched key, whose rare bursts would otherwise all be news.
    watched_odd_days: float = 0.08
    # Multiple of the usual day up to which a higher level follows it. More is a fixed rate on top.
    most_growth: float = 1.5

    # Place
    # Share of a node's change that its other flows must add, for the node to be named.
    node_share: float = 1 / 3
    # Share of the network's traffic whose sudden change, spread over many nodes, is the network's.
    network_jump: float = 1 / 3
    # Share of the network's change that flows which avoid a router must have, or it is to blame.
    bystander_share: float = 1 / 3
    # Factor by which a route's loads may miss a link's change, and still account for it.
    route_fit: float = 3.0
    # Share of a gain that must have left elsewhere, for a move. The rest may be new traffic.
    move_fit: float = 0.5
    # Share of a loss that must have arrived elsewhere. It is more, since a move hides a loss.
    loss_fit: float = 2 / 3
    # Quantile of its own steps that the other side must pass, since many flows could fit by chance.
    move_quantile: float = 0.995
    # Deviations, and the ratio of their sizes, by which two steps are a move without that test.
    sure_step: float = 6.0
    close_fit: float = 0.8
    # A score this high needs no second witness, for the other side of a move or beside an event.
    sure_score: float = 2.0
    # Share of the largest part of a change, under which a node or link is not named.
    named_share: float = 1 / 3
    # Share of its load that a failed link still counts, in keepalives and stray packets.
    empty_share: float = 0.01
    # Share of a failed link's load that must be seen on another way, to claim a detour.
    detour_share: float = 1 / 3
    # Factor by which all of an origin's flows must step. Sampling rates differ by two or more.
    sampling_factor: float = 2.0
    # Their scatter about that factor, as a share of it in logs.
    sampling_scatter: float = 1 / 3
    # Floods seldom hold one factor for longer. A fall must for a day, as it may be an outage.
    sampling_after: timedelta = 2 * HOUR

    # Grouping
    # What begins this soon after an event, at a related place, has the same cause.
    together: timedelta = 45 * MINUTE
    # Unrelated places that must fail together to be one event. Two do so by chance.
    many_places: int = 3
    # Factor by which a change inferred from links must grow, to be inferred anew.
    regrowth: float = 1.5
    # Share of a wider place's change that an event must hold, to stay at its own place.
    explained_share: float = 0.8
    # Multiple of a known size that is news. The daily cycle alone can double a change.
    much_worse: float = 2.5
    # Factor by which a rise must be plainer in another measure, to be told in that.
    plainer: float = 1.5
    # A much worse change escalates a younger warning, and is told apart from an older one.
    settled: timedelta = 3 * HOUR
    # How long an event counts as an earlier time of the same thing.
    remembered: timedelta = 30 * DAY

    # Following
    # Quantile of a place's usual departures from its baseline, within which it is back.
    usual_quantile: float = 0.9
    # Shares of the change: what may be left of it on calm traffic, and at most on bursty traffic.
    calm_rest: float = 0.25
    bursty_rest: float = 0.5
    # Share of its usual traffic that the network keeps on its quietest day, such as a holiday.
    quiet_day: float = 0.5
    # Share of the change that, in a single bin, shows that it has come again.
    relapse_share: float = 0.7
    # It must also be further than noise alone goes in this long.
    noise_span: timedelta = 8 * HOUR
    # Share of a loss that the traffic must have regained, whatever its baseline has done.
    regained_share: float = 1 / 3
    # Multiple of an event's mean size beyond which one bin adds no more to that mean.
    most_learned: float = 2.5
    # Share of its usual high under which a place is idle by habit, so that a loss cannot be seen.
    idle_share: float = 0.05
    # Traffic must stay back for a share of the event's length, within these bounds.
    stay_share: float = 1 / 6
    least_stay: timedelta = HOUR
    most_stay: timedelta = 3 * HOUR
    # Share of that time in which the change must be gone. In the rest it may be noise.
    back_share: float = 2 / 3
    # The least for a fall of bursty traffic, where one transfer can pass for a return.
    bursty_stay: timedelta = 2 * HOUR
    # Share of a place that one flow must have, for its staying down to be told as the rest returns.
    leftover_share: float = 0.1
    # Share of an event's change under which newer events have taken its flows.
    covered_share: float = 1 / 3
    # A warning this old is most of the last day, and so the level that later changes start from.
    accept_after: timedelta = 12 * HOUR
    # The same for a deep fall, a watched key, or what was critical: time for someone to mend it.
    accept_grave_after: timedelta = 7 * DAY
    # Share of its traffic that a place has lost in a deep fall.
    deep_loss: float = 2 / 3
    # For this long after a person has accepted a change, its end is no event.
    accepted_return: timedelta = 2 * DAY

    # Severity
    # A shorter incident is over before anyone could look.
    page_after: timedelta = 15 * MINUTE
    # Bursts that come closer than this add up to that time.
    severe_gap: timedelta = 30 * MINUTE
    # By then everyone knows, and a page that stays hides the next one.
    ease_after: timedelta = DAY
    # Share of the size that pages, which keeps an event critical.
    critical_hold: float = 0.6
    # Share of a node's traffic whose loss is an outage,
    outage_loss: float = 0.75
    # if what is left is also under this share of the node's usual lows.
    under_lows: float = 0.5
    # Share of its usual day that a steady place keeps to on most days. Others, to page, must
    # fall under their nights too.
    steady_low: float = 0.6
    # Share of its traffic that a dark place has lost.
    dark_loss: float = 0.9
    # Factor by which an eased fall must sink further, to page again as dark. Weekends take three.
    out_factor: float = 6.0
    # A change this old when scoring begins is known to everyone, and no page.
    known_after: timedelta = 2 * DAY
    # Share of the network's traffic whose loss is critical: more than any quiet day takes.
    network_loss: float = 0.35
    # The same, where it is most of one place's traffic.
    large_loss: float = 0.1
    # A flood is this multiple of the highest half hour of the node that takes it,
    flood_factor: float = 2.0
    # and adds this share of the network's traffic.
    flood_share: float = 0.01
    # Share of a rise that pages on a link which was nearly full already.
    full_link_rise: float = 1 / 3
    # Share of a link's capacity beyond which it drops packets in bursts.
    full_link: float = 0.9
