"""Time `detect` beside a pandas and scikit-learn script, and beside itself as it grows."""

from functools import cache
from pathlib import Path

from processes import Row, python, side_by_side, synthetic, tmanom, two_weeks

SCRIPT = "A PCA script"
PLAIN_PCA = Path(__file__).with_name("plain_pca.py")
DAYS, BINS_A_DAY = 21, 288
# Each node becomes three, and so each flow nine: far quicker than a new synthesis.
TRIPLE_NODES = """
import sys, pyarrow as pa, pyarrow.parquet as pq
table = pq.read_table(sys.argv[1])
columns = {"timestamp": table["timestamp"]} | dict(sorted(
    (name.replace("->", f"{one}->") + other, flow)
    for name, flow in zip(table.column_names[1:], table.columns[1:])
    for one in "abc" for other in "abc"
))
pq.write_table(
    pa.table(columns), sys.argv[2], row_group_size=2048, use_dictionary=False,
    write_statistics=False, store_schema=False,
)
"""


def small(folder):
    path, name = two_weeks(folder)
    ours, theirs = side_by_side(tmanom("detect", path), (PLAIN_PCA, path), repeats=7)
    yield Row(f"`detect`, {name}", SCRIPT, ours.seconds, theirs.seconds, 0.6)


@cache
def _at_10_000(folder):
    path = synthetic(folder, 100, DAYS)
    return side_by_side(tmanom("detect", path), (PLAIN_PCA, path))


def large(folder):
    ours, theirs = _at_10_000(folder)
    yield Row("`detect`, three weeks of 10,000 flows", SCRIPT, ours.seconds, theirs.seconds, 0.6)
    yield Row("Its peak memory", "The script's", ours.mebibytes, theirs.mebibytes, 0.25, "MiB")


def huge(folder):
    fewer, path = _at_10_000(folder)[0], folder / "huge.parquet"
    python("-c", TRIPLE_NODES, synthetic(folder, 100, DAYS), path)
    ours, matrix = python(*tmanom("detect", path)), DAYS * BINS_A_DAY * 90_000 * 4 / 2**20
    path.unlink()
    work = "`detect`, three weeks of 90,000 flows, one run"
    yield Row(work, "Itself at 10,000", ours.seconds, fewer.seconds, 10)
    yield Row("Its peak memory", "The matrix in float32", ours.mebibytes, matrix, 2, "MiB")


def links(folder):
    flows, loads, topology = (folder / name for name in ("f.parquet", "l.parquet", "links.csv"))
    network = ("--nodes", 100, "--days", DAYS, "--link-loads", loads, "--topology", topology)
    python(*tmanom("synth", "-o", flows, *network))
    ours, theirs = side_by_side(
        tmanom("detect", loads, "--links", "--routing", topology), tmanom("detect", flows)
    )
    work = "`detect --links --routing`, three weeks of 100 nodes and 400 links"
    yield Row(work, "`detect` on its 10,000 flows", ours.seconds, theirs.seconds, 1)


def sweep(folder):
    path, name = two_weeks(folder)
    counts = tmanom("sweep-pcs", path, "--components", "1-20")
    one, plain, full = side_by_side(tmanom("detect", path), counts, (*counts, "--full"))
    yield Row(f"`sweep-pcs`, {name}", "`detect`", plain.seconds, one.seconds, 3)
    yield Row("The same with `--full`", "`detect`", full.seconds, one.seconds, 6)
