"""Time `convert` on generated flow records beside a bare DuckDB GROUP BY of the same measures.

The bare query only sums by bin, exporter and next hop. tmanom also checks each cell, spreads flows
over bins and names nodes.
"""

import os

from processes import Row, python, side_by_side, tmanom

RECORDS = 20_000_000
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
        sum(BYTES * SAMPLING_RATE), sum(PACKETS * SAMPLING_RATE), count(*)
    FROM '{sys.argv[1]}' GROUP BY ALL
) TO '{sys.argv[2]}' ''')
"""


def rows(folder):
    records, nodes = folder / "records.csv", folder / "nodes.csv"
    nodes.write_text("".join(f"192.0.2.{number},R{number}\n" for number in range(1, 13)))
    python("-c", GENERATE, records, RECORDS)
    os.sync()  # or writing the file out would slow the first runs
    options = ("--node-map", nodes, "--timezone", "UTC", "--measures", "all")
    ours, bare = side_by_side(
        tmanom("convert", records, "-o", folder / "traffic.parquet", *options),
        ("-c", BARE, records, folder / "bare.parquet"),
    )
    records.unlink()
    work = "`convert`, 20 million flow records in CSV, three measures"
    yield Row(work, "A bare DuckDB `GROUP BY`", ours.seconds, bare.seconds, 1.4)
