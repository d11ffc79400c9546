"""Time `tmanom convert` on generated flow records against a bare DuckDB GROUP BY.

    python benchmarks/flow_records.py [--records 20000000] [--format csv|jsonl|parquet]

Each side is a whole process on the same file. The bare query only sums bytes by bin, exporter and
next hop; tmanom also checks each cell, spreads flows over bins and names nodes.
"start only" does not spread, and so gives the same sums as the bare query.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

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


class Cost(NamedTuple):
    wall: float
    cpu: float
    mebibytes: float


def measure(*arguments: object) -> Cost:
    began = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("a run failed")
    return Cost(
        time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--records", type=int, default=20_000_000)
    parser.add_argument("--format", choices=["csv", "jsonl", "parquet"], default="csv")
    parser.add_argument("--timezone", default="UTC")
    parser.add_argument("--repeats", type=int, default=5)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        records, nodes = Path(folder, f"records.{given.format}"), Path(folder, "nodes.csv")
        nodes.write_text("".join(f"192.0.2.{number},R{number}\n" for number in range(1, 13)))
        measure("-c", GENERATE, records, given.records)
        os.sync()  # or writing the file out would slow the first runs
        print(f"{given.records:,} records, {records.stat().st_size / 2**20:,.0f} MiB")
        convert = ["-m", "tmanom", "convert", records, "-o", Path(folder, "traffic.parquet")]
        convert += ["--node-map", nodes, "--timezone", given.timezone, "--bytes-column", "BYTES"]
        commands = {
            "bare DuckDB": ["-c", BARE, records, Path(folder, "bare.parquet")],
            "tmanom": convert,
            "tmanom, start only": [*convert, "--time-column", "TIMESTAMP_START"],
        }
        runs = [[measure(*each) for each in commands.values()] for _ in range(given.repeats)]
    best = [
        Cost(min(wall), min(cpu), max(memory))
        for wall, cpu, memory in (zip(*costs, strict=True) for costs in zip(*runs, strict=True))
    ]
    print(f"{'':20}{'best wall s':>12}{'ratio':>7}{'best CPU s':>12}{'ratio':>7}{'peak MiB':>10}")
    for name, (wall, cpu, memory) in zip(commands, best, strict=True):
        wall_ratio, cpu_ratio = wall / best[0].wall, cpu / best[0].cpu
        print(f"{name:20}{wall:12.2f}{wall_ratio:7.2f}{cpu:12.2f}{cpu_ratio:7.2f}{memory:10.0f}")


if __name__ == "__main__":
    main()
