"""When a tick trusts a bin, and when it misses one."""

from dataclasses import dataclass

from tmanom.options import option


@dataclass(frozen=True, kw_only=True)
class FeedOptions:
    """The feed."""

    delay: str | None = option(
        None,
        "How long after its end a bin is complete. "
        "Default: 10min for flow records and ClickHouse, else 0.",
        "DURATION",
    )
    stale_after: str | None = option(
        None,
        "Announce a stale feed when bins are this much overdue. Default: 30min, or three bins.",
        "DURATION",
    )
