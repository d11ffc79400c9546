"""The numbers that decide the detector's results. `benchmarks/tune.py` refits the main ones.

A noise unit is the whole network's usual change from one bin to the next: 1 to 2% of its total.
A series' noise is its mean absolute residual, and a deviation is a robust standard deviation.
"""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class DetectorParameters:
    # Series
    # Noise units added before a log, so that tiny flows are not magnified.
    log_offset: float = 0.018
    # Logs. No series is trusted to be steadier than this.
    min_noise: float = 0.03
    # Bytes. Bits explain no smaller packets, as floods are made of those.
    small_packet: float = 500
    # Share of a node's total. Missing flows that are usually more leave the total unknown.
    max_guessed: float = 0.15

    # Habits
    # Hours. A peak or a dip that is over sooner is no part of a daily cycle.
    brief_hours: int = 4
    # Multiple of the flow's chance peaks, and logs. A brief habit must stand out by both.
    brief_ratio: float = 3.0
    brief_size: float = 0.25
    # Factor. A longer habit lies this far from the network's day, and from a flat one.
    lasting_factor: float = 3.0
    # Factor. Networks do not fall further below their busy hours, unless they close.
    deepest_night: float = 10.0
    # Factor by which a habit may pass its second most extreme instance.
    habit_margin: float = 1.5

    # The normal subspace
    # Days whose median centres a view: past a weekend, yet near the present.
    centre_days: int = 3
    # Deviations at which a view is clipped, so that no incident can turn the subspace.
    view_clip: float = 3.0
    # Share of the time. What a column does for longer, such as a deep night, is not clipped.
    incident_share: float = 0.05
    # Logs added to a flow's deviation in its weight, so that no constant flow rules its nodes.
    weight_floor: float = 0.09
    # Half-hourly steps. A flow's deviation beyond so many is its daily cycle, and costs no weight.
    noise_steps: float = 2.0
    # Share of a view's mean variance. Same-time views are nearly collinear without it.
    ridge: float = 0.1
    # Canonical pairs by default. Later ones agree little better than chance.
    components: int = 8

    # The common move
    # Deviations from its forecast at which a flow counts half in its nodes' moves.
    half_trust: float = 3.0
    # Nodes that vote, and flows that speak for the network. More would only cost time.
    max_voters: int = 512

    # Spans
    # Hours, and how long a step is flagged. Longer, and real steps spend the budget.
    short_memory: float = 1.5
    # Hours. It outlasts a drain over a shift, and a change this old is normal.
    long_memory: float = 20.0
    # Hours. A series that was just bursty is likely still so.
    noise_memory: float = 5.0
    # Times the noise. What lies further out moves no level until it has lasted.
    gate: float = 5.0
    # Noise that does not shrink with the traffic, beside that which does, at the usual load.
    fixed_noise: float = 0.5
    # Multiple of the departure from the long level. A larger short residual is a return to it.
    return_ratio: float = 2.0
    # Factor. A short level that is further from the long one may be an incident's own.
    far_factor: float = 2.0
    # Times the noise. With the network further out, the common move is no forecast.
    network_change: float = 3.0

    # Terms
    # Noise units. A smaller rise of one series harms nothing, however unusual.
    rise_floor: float = 0.25
    # Times the noise: the most that one flow says in its node's consensus.
    max_vote: float = 3.0
    # Multiple of the matching rise: the most that a fall counts in a shift.
    max_shift_fall: float = 3.0
    # Logs added to a total's steps, so that a calm one is not taken for a full link.
    flat_floor: float = 0.04

    # Link loads
    # Share of a link's variance that is its own, as routes and usual rates are only roughly known.
    link_ridge: float = 0.1
    # Shares of the links' median and mean variance. A nearly idle link is no exact witness.
    idle_link_median: float = 1 / 3
    idle_link_mean: float = 0.001
    # Times the noise, at which a link's changes are clipped before their covariance is taken.
    link_clip: float = 5.0

    # Q
    # Share of a term's half-hourly peaks that pass its tail: one in four days.
    tail_share: float = 0.005
    # Days. A tail is no higher than so many reached, so an incident or two hide no other.
    worst_days: int = 3
    # Pooled tails. A large incident stays one, however often it recurs.
    max_own_tail: float = 5.0
    # Weight of one flow's short terms. Healthy flows burst and pause.
    burst_weight: float = 0.2
    # Weight of slow rises. Healthy traffic grows over a day.
    drift_weight: float = 0.55
    # Weight of a node's sudden falls. Healthy traffic dips as a transfer ends.
    dip_weight: float = 0.55
    # Power of the norm over terms: the strongest leads, and others that agree add to it.
    q_power: float = 4.0
    # Times the root of the median Q: the limit for one alarm a day.
    standing_limit: float = 3.1
    # Q. On noiseless traffic Q is rounding error, and a burst within its tail is no alarm.
    min_limit: float = 0.04
