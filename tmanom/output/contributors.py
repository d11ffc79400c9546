"""An event's contributors as tables, for the terminal and for pages."""

from tmanom.causes.wording import likely
from tmanom.events.event import Event
from tmanom.output.link_tables import Table
from tmanom.traffic.quantities import format_rate


def contributor_tables(event: Event) -> list[Table]:
    tables = []
    for own in event.contributors:
        rates = [format_rate(rate, event.measure) for rate in (own.before, own.during)]
        counts = [f"{count:,}" if count else "-" for count in (own.sources, own.destinations)]
        rows = [
            ["Share", "Before", "During", "Sources", "Destinations"],
            [f"{own.share:.0%}", *rates, *counts],
        ]
        usual = "none of the usual traffic"
        if own.usual_bps:
            share = f"{own.usual_share:.1%}" if own.usual_share >= 0.001 else "under 0.1%"
            usual = f"{format_rate(own.usual_bps)} of the usual traffic ({share} of the network's)"
        pattern = f", {likely(own.pattern)}" if own.pattern else ""
        note = f"The nfdump filter '{own.filter}' also matches {usual}."
        tables.append(Table(f"Contributor: {own.description}{pattern}", rows, note))
    return tables
