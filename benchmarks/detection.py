"""Measure the detection tables, and write them between their markers in the docs."""

import argparse
import logging
import re

from runs import Results
from tables import TABLES
from weeks import ROOT, SEEDS

from tmanom.files import atomic_path

PAGES = (ROOT / "README.md", ROOT / "docs/results.md")


def measured(tables, seeds):
    """Each table as Markdown. A case that several need is run once."""
    cells = [cell for _, *rows in tables.values() for _, *row in rows for cell in row]
    sums = [job for cell in cells if isinstance(cell, tuple) for job in cell]
    jobs = {(job.func, job.args): job for job in [*filter(callable, cells), *sums]}
    figures = [figure for cell in cells if isinstance(cell, list) for figure in cell]
    results = Results(
        [case for figure in figures for case in figure.cases],
        {case for figure in figures if figure.needs_events for case in figure.cases},
        seeds,
        jobs.values(),
    )
    texts = dict(zip(jobs, results.others, strict=True))

    def text(cell):
        if isinstance(cell, list):
            return ", ".join(figure.text(results) for figure in cell)
        if isinstance(cell, tuple):
            return str(sum(int(text(job)) for job in cell))
        return texts[cell.func, cell.args] if callable(cell) else cell

    def markdown(heading, *rows):
        lines = [heading, ["---"] * len(heading), *([x, *map(text, row)] for x, *row in rows)]
        return "".join(f"| {' | '.join(line)} |\n" for line in lines)

    return {name: markdown(*rows) for name, rows in tables.items()}


def write(name, table):
    between = re.compile(rf"(<!-- figures: {name} -->).*?(<!-- end -->)", re.DOTALL)
    [page] = [page for page in PAGES if between.search(page.read_text("utf-8"))]
    text = between.sub(lambda marks: f"{marks[1]}\n\n{table}\n{marks[2]}", page.read_text("utf-8"))
    with atomic_path(page) as partial:
        partial.write_text(text, "utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"of {', '.join(TABLES)}; by default all")
    parser.add_argument("--seeds", type=int, nargs="+", help="a trial: print, and write nothing")
    given = parser.parse_args()
    if unknown := set(given.tables) - set(TABLES):
        parser.error(f"no table is called {min(unknown)}. Choose among {', '.join(TABLES)}.")
    logging.disable()
    tables = {name: list(TABLES[name]()) for name in given.tables or TABLES}
    for name, table in measured(tables, given.seeds or SEEDS).items():
        print(f"{name}\n{table}")
        if not given.seeds:
            write(name, table)


if __name__ == "__main__":
    main()
