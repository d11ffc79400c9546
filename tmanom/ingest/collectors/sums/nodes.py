"""The node of each origin and destination in DuckDB's table `sums`."""

import duckdb
import pyarrow as pa

from tmanom.ingest.collectors.node_map import NodeMap
from tmanom.ingest.limits import check_size

_OCTET = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_IPV4 = r"\.".join([_OCTET] * 4)
_BATCH_ROWS = 100_000


def name_keys(database: duckdb.DuckDBPyConnection, nodes: NodeMap) -> None:
    """Make the table `nodes`, of each key and its node.

    Records by host hold millions of IPv4 addresses, so DuckDB matches those to their prefixes.
    """
    database.execute(f"""
        CREATE TABLE nodes (key VARCHAR, node VARCHAR);
        CREATE TABLE keys AS
        SELECT key, {nodes.is_given} AND regexp_full_match(key, '{_IPV4}') AS is_ipv4
        FROM (
            SELECT coalesce(origin, '') AS key FROM sums
            UNION SELECT coalesce(destination, '') FROM sums
        )
    """)
    if nodes.is_given:
        ranges = nodes.ipv4_ranges()
        database.register("ranges", pa.table({"first": [*ranges], "node": [*ranges.values()]}))
        database.execute("""
            INSERT INTO nodes SELECT key, node FROM (
                SELECT key, string_split(key, '.')::BIGINT[] AS octets,
                    ((octets[1] * 256 + octets[2]) * 256 + octets[3]) * 256 + octets[4] AS address
                FROM keys WHERE is_ipv4
            ) ASOF JOIN ranges ON address >= first
        """)
    else:
        check_size(1, len(database.table("keys")))
    # In order, so that the same spelling always stands for names that differ in letter case.
    with database.cursor() as reader:
        rest = reader.sql("SELECT key FROM keys WHERE NOT is_ipv4 ORDER BY key")
        for batch in rest.to_arrow_reader(_BATCH_ROWS):
            keys = batch[0].to_pylist()
            named = pa.table({"key": keys, "node": [nodes.node_of(str(key)) for key in keys]})
            database.from_arrow(named).insert_into("nodes")
    database.execute("DROP TABLE keys")
