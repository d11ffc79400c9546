"""Numbers with no header: a bin in each row of text or of a .npy array, or one matrix a file."""

import io
import math
import re
import statistics
from contextlib import suppress
from pathlib import PurePath
from tokenize import TokenError

import numpy as np

from tmanom.arrays import Floats
from tmanom.ingest.context import Context
from tmanom.ingest.files.documents import Document
from tmanom.ingest.grid.steps import stated_step
from tmanom.ingest.limits import check_size
from tmanom.ingest.parsing.flows import all_pairs
from tmanom.ingest.parsing.times import counted_times
from tmanom.ingest.readings import Wide
from tmanom.ingest.research import abilene
from tmanom.ingest.research.snapshots import Snapshot, stated_unit
from tmanom.ingest.tables.delimited import read_text_table

_NUMBER = re.compile(r"[+-]?[\d.]*(e[+-]?\d*)?|nan?|inf", re.IGNORECASE)
_SEPARATOR = re.compile(r"[\s,;|]+")
_GROUPED = re.compile(r"^(?!.*\.(?!\d{3}\b)).*\.")  # every dot could group thousands
_CELLS_A_BAD_CELL = 8  # with more words than this allows, the first row is a header
_TIME = re.compile(
    r"((?:19|20)\d\d)[-_.]?([01]\d)[-_.]?([0-3]\d)"
    r"[-_.T ]?([0-2]\d)[-_.:]?([0-5]\d)(?:[-_.:]?([0-5]\d))?"
)


def is_bare(document: Document) -> bool:
    """Whether the text starts with rows of numbers and nothing else."""
    lines = _opening_lines(document)[:2]
    if not lines or not _NUMBER.fullmatch(_SEPARATOR.split(lines[0].strip(), 1)[0]):
        return False
    cells = [cell for cell in _SEPARATOR.split(" ".join(lines)) if cell]
    words = sum(not _NUMBER.fullmatch(cell) for cell in cells)
    has_times = any(":" in line or ">" in line for line in lines)
    return bool(cells) and words <= len(cells) // _CELLS_A_BAD_CELL and not has_times


def recognises(document: Document) -> bool:
    return is_npy(document) or is_bare(document)


def read(document: Document, context: Context) -> Wide | Snapshot:
    if is_npy(document):
        return _consecutive(load_npy(document), context)
    cells = read_cells(document, context)
    if abilene.is_week(document.name, cells):
        return abilene.read_week(document, cells, context)
    if cells.shape[0] != cells.shape[1]:
        return _consecutive(cells, context)
    comments = re.findall(r"^#\s*([^=\n]*?) *= *(.*?)\s*$", document.opening, re.MULTILINE)
    facts = {key.lower(): value for key, value in comments}
    name = document.name
    time = _TIME.search(f"{facts.get('date')} {facts.get('time')} {PurePath(name).name}")
    if not time:
        is_one_matrix = math.isqrt(len(cells)) ** 2 != len(cells)
        return _consecutive(cells[None] if is_one_matrix else cells, context)
    is_abilene = "abilene" in facts.get("name", "").lower() and len(cells) == len(abilene.NODES)
    return Snapshot(
        name,
        "{}-{}-{} {}:{}:{}".format(*time.groups("00")),
        all_pairs(len(cells), context, abilene.NODES if is_abilene else ()),
        cells.ravel(),
        stated_unit(facts.get("units"), context),
        stated_step(facts.get("time interval"), name),
    )


def is_npy(document: Document) -> bool:
    return document.head.startswith(b"\x93NUMPY")


def load_npy(document: Document) -> Floats:
    try:
        with document.open() as stream:
            cells = np.load(io.BytesIO(stream.read()), allow_pickle=False)
    except (ValueError, MemoryError, SyntaxError, TokenError, TypeError, OverflowError) as error:
        raise document.error(
            f"it is not a whole array of numbers ({error}). Save it again."
        ) from error
    if cells.dtype.kind not in "fiu":
        raise document.error(f"it holds {cells.dtype}. Save an array of real numbers.")
    return np.asarray(cells)


def read_cells(document: Document, context: Context) -> Floats:
    """The rows of numbers. A refused row stays, as NaN, since rows are counted."""
    first, options = _opening_lines(document)[0], context.options
    is_spaced = not re.search(r"[;|\t]" if options.decimal == "comma" else r"[,;|\t]", first)
    if options.decimal == "point" or not (options.decimal or _GROUPED.search(first)):
        with document.open_text() as stream, suppress(ValueError):
            return np.loadtxt(stream, delimiter="," if "," in first else None, ndmin=2)
    # Bad cells, empty ones, semicolons and decimal commas need the slower, general reader.
    text = _with_tabs(document, context) if is_spaced else document
    table = read_text_table(text, [], context, needs_header=False)
    width = len(table.names)
    if width > 1 and not any(table.column(width - 1)):
        width -= 1
    values, _ = table.numbers(range(width), context)
    cells = np.full((len(table) + len(table.refused_lines), width), np.nan)
    cells[table.row_numbers] = values
    return cells


def _opening_lines(document: Document) -> list[str]:
    lines = (line.partition("#")[0] for line in re.split("[\r\n]", document.opening))
    return [line for line in lines if line.strip()]


def _with_tabs(document: Document, context: Context) -> Document:
    """Cells between spaces. A row of another length is refused: its cells' places are unknown."""
    rows = [line.partition("#")[0].split() for line in document.text().splitlines()]
    width = statistics.mode([len(row) for row in rows if row] or [0])
    if ragged := [line for line, row in enumerate(rows, 1) if len(row) not in (0, width)]:
        context.refuse(
            f"line {ragged[0]} does not have {width} numbers, or is cut short.", len(ragged)
        )
    check_size(len(rows), width)
    lines = ("\t".join(row if len(row) in (0, width) else ["nan"] * width) for row in rows)
    return Document.of_text(document.name, "\n".join(lines) + "\n")


def _consecutive(cells: Floats, context: Context) -> Wide:
    """Bins by origins by destinations, or bins by flows with the destination varying fastest."""
    times, step = counted_times(len(cells) if cells.ndim else 0, context)
    width = math.prod(cells.shape[1:])
    nodes = math.isqrt(width)
    if not nodes or cells.shape[1:] not in ((nodes * nodes,), (nodes, nodes)):
        raise context.error(
            f"its shape is {' by '.join(map(str, cells.shape))}, but each bin needs a number for "
            "every pair of nodes. Give square matrices, or a header that names the flows."
        )
    flows = all_pairs(nodes, context)
    cells = cells.reshape(len(cells), width)
    return Wide(context.source, times, flows, cells, step=step, is_counted=True)
