"""Gather eight weeks of CESNET-TimeSeries24's busy addresses into one table a measure.

python benchmarks/cesnet.py ip_addresses_sample/agg_10_minutes
"""

import sys
from pathlib import Path

import pandas as pd
from weeks import COUNTS, DATA, FILES

ADDRESSES = """
11 20 103 118 120 122 171 190 1196 1367 1368 1370 1381 1553 1580 1605 1656 1672 1774 1852 3271 4380
6794 8989 10125 10158 10196 10197 10256 10374 10396 10729 11069 11188 11254 18683 20342 35210 41990
43611 44252 44922 60027 63945 65072 67484 73422 74727 75195 78134 78471 84111 92511 97079 97179
100610 109544 119651 121596 125740 130940 132509 143746 149504 151737 156573 170487 171452 174909
175742 182151 189981 191587 192266 195100 210412 230535 242764 252575 259860 268100 290222 296195
300547 314181 319675 321100 322201 330012 338309 360850 363446 368641 379493 381279 405441 406306
433920 450863 470862 473818 476751 479584 483796 511124 512788 564287 565727 599190 605036 612051
612150 617662 659213 677144 745827 756220 777928 781973 783215 792059 810210 811185 1490521 1544651
1604957 1610593 1624160 1842991 1963127
"""
FIRST_BIN, START, BINS = 3018, "2023-10-30", 56 * 144  # the set numbers its bins
SECONDS = 600
COLUMNS = {
    "n_bytes": (FILES["CESNET"], 8),
    "n_packets": (COUNTS["packets"], 1),
    "n_flows": (COUNTS["flow_counts"], 1),
}

if __name__ == "__main__":
    folder, bins = Path(sys.argv[1]), range(FIRST_BIN, FIRST_BIN + BINS)
    tables = {
        f"ip{name}->any": pd.read_csv(folder / f"{name}.csv", index_col="id_time")
        for name in ADDRESSES.split()
    }
    times = pd.date_range(START, periods=BINS, freq=f"{SECONDS}s", tz="UTC", name="timestamp")
    for column, (name, factor) in COLUMNS.items():
        # The set has no row for a bin without traffic.
        sums = pd.DataFrame({k: v[column].reindex(bins, fill_value=0) for k, v in tables.items()})
        rates = (sums * factor / SECONDS).astype("float32").set_axis(times)
        rates.reset_index().to_parquet(DATA / name)
