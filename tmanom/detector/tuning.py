"""Every tuned number of the detector and its events. `benchmarks/tune.py` refits the detector's.

A noise unit is the whole network's usual change from one bin to the next: 1 to 2% of its total.
"""

# Detector
LOG_OFFSET = 0.018  # noise units added before a log, so that tiny flows are not magnified
RISE_FLOOR = 0.25  # noise units; a smaller rise of one series harms nothing, however unusual
MIN_NOISE = 0.03  # in logs; no series is trusted to be steadier than this
GATE = 5.0  # mean absolute residuals; what lies further out moves no level until it has lasted
SIGNIFICANT = 3.0  # deviations; a plain change, and so the most that one cell says in a fit or vote
SHORT_MEMORY = 1.5  # hours, and how long a step is flagged; longer, and real steps spend the budget
LONG_MEMORY = 20.0  # hours; outlasts a drain over a shift, and a change this old is normal
NOISE_MEMORY = 5.0  # hours; a series that was just bursty is likely still so
CENTRE_DAYS = 3  # days whose median centres a view: past a weekend, yet near the present
SMALL_PACKET = 500  # bytes; bits explain no smaller packets, as floods are made of those
RIDGE = 0.1  # of a view's mean variance; same-time views are nearly collinear without it
COMPONENTS = 8  # by default; later ones agree little better than chance
TAIL_SHARE = 0.005  # of a term's half-hourly peaks that pass its tail: one in four days
BURST_WEIGHT = 0.2  # of one flow's short terms; healthy flows burst and pause
DRIFT_WEIGHT = 0.55  # of slow rises and sudden dips; the other terms weigh 1
Q_POWER = 4.0  # of the norm over terms: the strongest leads, and others that agree add to it
STANDING_LIMIT = 3.1  # times the root of the median Q: the limit for one alarm a day
FLAGGED_AN_ALARM = 0.02  # share of the bins that one alarm a day may flag

# Events

# Hours. A change that has stayed this long without growing is the new normal, unless it is an
# outage. Most real bursts and reroutes are over sooner, and a shift on call is longer.
ACCEPT_AFTER = 6.0
# Hours. Floods and flash crowds seldom hold one factor for longer; a sampling rate does.
SAMPLING_AFTER = 2.0
# Hours. An origin that is unheard for less has only missed a poll.
SILENCE = 0.25
# Share of a change. Less is a minor part of it: what is left after a recovery, or falls elsewhere.
MINOR = 1 / 3
# Share of the network's usual traffic. So little may well have no sampled packet for a while.
NEGLIGIBLE = 0.001
# Share of a node's least recent rate. Keepalives and stray packets outlive an outage.
DARK = 0.1
# Multiple of the limit, or of an event's size. The daily cycle alone doubles a change.
MUCH_WORSE = 3.0
