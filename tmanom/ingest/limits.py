"""The sizes past which input is refused before it takes time or memory."""

from tmanom.errors import InputError

MAX_FLOWS = 250_000
MAX_BINS = 2_000_000
MAX_CELLS = 1_500_000_000
MAX_GAP_DAYS = 366
MAX_BPS = 1e18
MAX_COUNT = 1e20  # of a counter or a volume: 64 bits fit
MAX_HEADING = 500  # characters; each way to cut a heading costs its length
MAX_LINE_BYTES = 16 << 20
MAX_TEXT_CELLS = 250_000_000
MAX_ABSENT_CELLS = 10_000_000
MAX_SHEET_CELLS = 20_000_000
MAX_XML_BYTES = 32 << 20
MAX_XML_TAGS = 2_000_000
MAX_ARCHIVE_FILES = 500_000
MAX_EXPANSION = 200  # unpacked bytes for each packed byte, beyond the free allowance
FREE_EXPANSION_BYTES = 64 << 20
MAX_ROUTING_CELLS = 250_000_000
MAX_TOPOLOGY_NODES = 5_000


def check_size(bins: int, flows: int) -> None:
    """Refuse a matrix that is too large, before it is allocated."""
    if flows > MAX_FLOWS:
        raise InputError(
            f"the traffic has {flows:,} flows, and the limit is {MAX_FLOWS:,}. "
            "Group its origins and destinations into routers or sites."
        )
    if bins > MAX_BINS or bins * flows > MAX_CELLS:
        raise InputError(
            f"the traffic has {bins:,} bins of {flows:,} flows, and the limits are {MAX_BINS:,} "
            f"bins and {MAX_CELLS:,} cells. Read a shorter span, or give a longer --step."
        )
