"""Time `tmanom convert` on generated flow records against a bare DuckDB GROUP BY.

    python benchmarks/flow_records.py [--records 20000000] [--format csv|jsonl|parquet]

Each side is a whole process on the same file. The bare query only sums bytes by bin, exporter and
next hop; tmanom also checks each cell, spreads flows over bins and names nodes.
"start only" does not spread, and so gives the same sums as the bare query.
"three measures" also keeps packets and flows.
"""

import argparse
import os
import tempfile
from pathlib import Path

from processes import python, report, side_by_side

# A week of pmacct's per-flow output from 12 routers; flows last up to a minute.
GENERATE = """
import duckdb, sys
duckdb.sql(f'''COPY (
    SELECT 64500 + hash(8 * i + 1) % 500 AS SRC_AS, 64500 + hash(8 * i + 2) % 500 AS DST_AS,
        '192.0.2.' || (hash(8 * i + 3) % 12 + 1) AS PEER_SRC_IP,
        '192.0.2.' || (hash(8 * i + 4) % 12 + 1) AS PEER_DST_IP,
        1000 AS SAMPLING_RATE,
        ended - to_milliseconds((hash(8 * i + 5) % 60000)::BIGINT) AS TIMESTAMP_START,
        ended AS TIMESTAMP_END,
        1 + hash(8 * i + 6) % 20 AS PACKETS, 40 + hash(8 * i + 7) % 30000 AS BYTES
    FROM (
        SELECT i, TIMESTAMP '2026-01-05' + to_milliseconds(i * 604800000 // {sys.argv[2]}) AS ended
        FROM range({sys.argv[2]}) numbers(i)
    )
) TO '{sys.argv[1]}' ''')
"""
BARE = """
import duckdb, sys
duckdb.sql(f'''COPY (
    SELECT time_bucket(INTERVAL 5 MINUTE, TIMESTAMP_START::TIMESTAMP), PEER_SRC_IP, PEER_DST_IP,
        sum(BYTES * SAMPLING_RATE)
    FROM '{sys.argv[1]}' GROUP BY ALL
) TO '{sys.argv[2]}' ''')
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--records", type=int, default=20_000_000)
    parser.add_argument("--format", choices=["csv", "jsonl", "parquet"], default="csv")
    parser.add_argument("--timezone", default="UTC")
    parser.add_argument("--repeats", type=int, default=9)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        records, nodes = Path(folder, f"records.{given.format}"), Path(folder, "nodes.csv")
        nodes.write_text("".join(f"192.0.2.{number},R{number}\n" for number in range(1, 13)))
        python("-c", GENERATE, records, given.records)
        os.sync()  # or writing the file out would slow the first runs
        print(f"{given.records:,} records, {records.stat().st_size / 2**20:,.0f} MiB")
        convert = ["-m", "tmanom", "convert", records, "-o", Path(folder, "traffic.parquet")]
        convert += ["--node-map", nodes, "--timezone", given.timezone, "--bytes-column", "BYTES"]
        bare, spread, start_only, three = side_by_side(
            ("-c", BARE, records, Path(folder, "bare.parquet")),
            convert,
            (*convert, "--time-column", "TIMESTAMP_START"),
            (*convert, "--measures", "all"),
            repeats=given.repeats,
        )
    report("convert / a bare GROUP BY", spread.seconds, bare.seconds, 1.5)
    report("  start only", start_only.seconds, bare.seconds, 1.5)
    report("three measures / bits alone", three.seconds, spread.seconds, 1.2)
    print(f"  peak memory: {spread.mebibytes:.0f} MiB (at most 1024)")


if __name__ == "__main__":
    main()
