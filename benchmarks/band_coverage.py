"""The share of untouched traffic that lies in the band of `--expected`."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from weeks import FILES, path

import tmanom

HISTORY = pd.Timedelta(days=7)


def coverage(source, **options):
    with TemporaryDirectory() as folder:
        tmanom.detect(source, expected=(file := Path(folder, "expected.parquet")), **options)
        cells = pd.read_parquet(file).dropna()
    return cells["observed_bps"].between(cells["lower_bps"], cells["upper_bps"]).mean()


def in_both_modes(source, method):
    since = tmanom.read(source).index[0] + HISTORY
    return ", ".join(f"{coverage(source, method=method, since=x):.1%}" for x in (None, since))


def table():
    yield "Cells in their band of bits, untouched", *FILES
    for method in ("cca", "pca"):
        cells = (partial(in_both_modes, path(name), method) for name in FILES.values())
        yield f"`{method}`: review, `--since`", *cells
