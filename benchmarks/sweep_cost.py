"""Time a sweep of 20 component counts beside one detect, on Abilene or on the given file."""

import os
import sys
from pathlib import Path

from processes import report, side_by_side, tmanom

if __name__ == "__main__":
    shared = os.environ.get("TMANOM_SHARED")
    usual = Path(shared, "data/abilene-2004.parquet") if shared else "data/synthetic-sample.parquet"
    path = sys.argv[1] if len(sys.argv) > 1 else usual
    sweep = tmanom("sweep-pcs", path, "--components", "1-20")
    one, plain, full = side_by_side(tmanom("detect", path), sweep, (*sweep, "--full"))
    report("sweep-pcs of 20 counts / detect", plain.seconds, one.seconds, 3)
    report("  with --full", full.seconds, one.seconds, "no aim")
