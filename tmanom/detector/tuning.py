"""Every tuned number of the detector and its events, each with its unit and its reason."""

# Events

# Hours. A change that has stayed this long without growing is the new normal, unless it is an
# outage. Most real bursts and reroutes are over sooner, and a shift on call is longer.
ACCEPT_AFTER = 6.0
# Hours. Floods and flash crowds seldom hold one factor for longer; a sampling rate does.
SAMPLING_AFTER = 2.0
# Hours. An origin that is unheard for less has only missed a poll.
SILENCE = 0.25
# Noise scales. A flow further than this from what is expected has plainly changed.
SIGNIFICANT = 3.0
# Share of a change. Less is a minor part of it: what is left after a recovery, or falls elsewhere.
MINOR = 1 / 3
# Share of the network's usual traffic. So little may well have no sampled packet for a while.
NEGLIGIBLE = 0.001
# Multiple of the limit. Untouched traffic passes the limit daily, but seldom this far.
CRITICAL_SCORE = 3.0
# Multiple of an event's size. The daily cycle alone doubles a change, which is no news.
MUCH_WORSE = 3.0
