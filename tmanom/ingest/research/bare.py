"""Numbers with no header: a bin in each row of text or of a .npy array, or one matrix a file."""

import io
import math
import re
from pathlib import PurePath

import numpy as np

from tmanom.arrays import Floats
from tmanom.ingest.files.documents import Document
from tmanom.ingest.flags import use
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.parsing.flows import all_pairs
from tmanom.ingest.parsing.numbers import parse_numbers
from tmanom.ingest.parsing.times import counted_times
from tmanom.ingest.readings import Wide
from tmanom.ingest.research import abilene
from tmanom.ingest.research.snapshots import Snapshot, stated_step, stated_unit
from tmanom.ingest.tables.delimited import read_table

_NUMBER = re.compile(r"[+-]?[\d.]*(e[+-]?\d*)?|nan?|inf", re.IGNORECASE)
_TIME = re.compile(
    r"((?:19|20)\d\d)[-_.]?([01]\d)[-_.]?([0-3]\d)"
    r"[-_.T ]?([0-2]\d)[-_.:]?([0-5]\d)(?:[-_.:]?([0-5]\d))?"
)


def is_bare(document: Document) -> bool:
    """Whether the text starts with rows of numbers and nothing else."""
    lines = [line for line in document.opening.splitlines() if line.strip() and line[0] != "#"]
    cells = re.split(r"[\s,;|]+", " ".join(lines[:2]))
    return any(cells) and all(map(_NUMBER.fullmatch, cells))


def read_text(document: Document, options: ReadOptions, skipped: int) -> Wide | Snapshot:
    """`skipped` is the number of bins after --start that earlier files have taken."""
    cells = _read_cells(document, options)
    if abilene.is_week(document.name, cells):
        return abilene.read_week(document, cells, options)
    if cells.shape[0] != cells.shape[1]:
        return _consecutive(document, cells, options, skipped)
    comments = re.findall(r"^#\s*([^=\n]*?) *= *(.*?)\s*$", document.opening, re.MULTILINE)
    facts = {key.lower(): value for key, value in comments}
    name = document.name
    time = _TIME.search(f"{facts.get('date')} {facts.get('time')} {PurePath(name).name}")
    if not time:
        is_one_matrix = math.isqrt(len(cells)) ** 2 != len(cells)
        return _consecutive(document, cells[None] if is_one_matrix else cells, options, skipped)
    is_abilene = "abilene" in facts.get("name", "").lower() and len(cells) == len(abilene.NODES)
    return Snapshot(
        name,
        "{}-{}-{} {}:{}:{}".format(*time.groups("00")),
        all_pairs(len(cells), options, name, abilene.NODES if is_abilene else ()),
        cells.ravel(),
        stated_unit(facts.get("units"), options, name),
        stated_step(facts.get("time interval"), name),
    )


def read_npy(document: Document, options: ReadOptions, skipped: int) -> Wide:
    try:
        with document.open() as stream:
            cells = np.load(io.BytesIO(stream.read()), allow_pickle=False)
    except (ValueError, MemoryError) as error:
        raise document.error(
            f"it is not a whole array of numbers ({error}). Save it again."
        ) from error
    if cells.dtype.kind not in "fiu":
        raise document.error(f"it holds {cells.dtype}. Save an array of real numbers.")
    return _consecutive(document, cells, options, skipped)


def _read_cells(document: Document, options: ReadOptions) -> Floats:
    first = next(line for line in document.opening.splitlines() if line.strip() and line[0] != "#")
    use("decimal")
    if options.decimal != "comma":
        with document.open_text() as stream:
            try:
                return np.loadtxt(stream, delimiter="," if "," in first else None, ndmin=2)
            except ValueError as error:
                if not re.search(r"[,;|\t]", first):
                    raise document.damaged(str(error).split(";")[0]) from error
    # Empty cells, semicolons and decimal commas need the slower, general reader.
    table = read_table(document, lambda _: False)
    if (table.iloc[:, -1] == "").all():
        table = table.iloc[:, :-1]
    return parse_numbers(table, options.decimal, document.name)[0]


def _consecutive(document: Document, cells: Floats, options: ReadOptions, skipped: int) -> Wide:
    """Bins by origins by destinations, or bins by flows with the destination varying fastest."""
    times, step = counted_times(skipped + len(cells) if cells.ndim else 0, options, document.name)
    width = math.prod(cells.shape[1:])
    nodes = math.isqrt(width)
    if not nodes or cells.shape[1:] not in ((nodes * nodes,), (nodes, nodes)):
        raise document.error(
            f"its shape is {' by '.join(map(str, cells.shape))}, but each bin needs a number for "
            "every pair of nodes. Give square matrices, or a header that names the flows."
        )
    flows = all_pairs(nodes, options, document.name)
    cells = cells.reshape(len(cells), width)
    return Wide(document.name, times[skipped:], flows, cells, step=step)
