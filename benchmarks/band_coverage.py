"""The share of untouched traffic that lies in the band of `--expected`.

python benchmarks/band_coverage.py [FILE ...]    # by default the public sets
"""

import logging
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from weeks import FILES, path

import tmanom

HISTORY = pd.Timedelta(days=7)


def coverage(source, **options):
    """Of all cells, of those with traffic, and of the flow that only one in twenty is below."""
    with TemporaryDirectory() as folder:
        tmanom.detect(source, expected=(table := Path(folder, "expected.parquet")), **options)
        cells = pd.read_parquet(table).dropna()
    inside = cells["observed_bps"].between(cells["lower_bps"], cells["upper_bps"])
    by_flow = inside.groupby([cells["origin"], cells["destination"]]).mean()
    return inside.mean(), inside[cells["observed_bps"] > 0].mean(), by_flow.quantile(0.05)


if __name__ == "__main__":
    logging.disable()
    print(f"{'':44}all cells  above zero  5% of flows under")
    for source in sys.argv[1:] or map(path, FILES.values()):
        since = tmanom.read(source).index[0] + HISTORY
        spans = {"review": {}, "since": {"since": since}}
        spans["one day"] = {"since": since, "until": since + pd.Timedelta(days=1)}
        for method in ("cca", "pca"):
            for name, span in spans.items():
                shares = coverage(source, method=method, **span)
                print(f"{Path(source).name:28}{method:5}{name:8}", *map("{:11.1%}".format, shares))
