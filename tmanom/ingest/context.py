"""What every reader is given: the flags, the source's name, and a report of what it leaves out."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

import pandas as pd

from tmanom.errors import InputError
from tmanom.ingest.files.documents import Document
from tmanom.ingest.options import SPELLING_FLAGS, DecimalMark, ReadOptions
from tmanom.options import flag_name
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.measures import Measure

log = logging.getLogger(__name__)


Span = tuple[int, int]  # from one Unix time to another


class Reject(NamedTuple):
    """Pieces of one source that were left out for one reason."""

    source: str  # the file, server or exporter
    message: str  # names the source, the first piece and any fix
    pieces: int


@dataclass
class Report:
    """What the readers of one read have found, beside the traffic."""

    used: set[str] = field(default_factory=set)  # the fields of `ReadOptions` that were followed
    rejects: dict[Reject, bool] = field(default_factory=dict)  # whether a user can correct each
    skipped: list[Reject] = field(default_factory=list)  # no traffic, or counted already
    notes: list[str] = field(default_factory=list)  # from the metadata of canonical files
    record_lengths: Counter[int] = field(default_factory=Counter)  # bytes, by a record's minutes
    # For the measures whose numbers do not say that they are rates, the rate that 1 is read as.
    bare_units: dict[Measure, float] = field(default_factory=dict)
    # Where the flow records are, so that they can be asked for the causes of events.
    record_files: dict[Document, Span] = field(default_factory=dict)
    record_servers: list[str] = field(default_factory=list)
    scratch: ExitStack | None = None  # if given, it holds the copies of pipes beyond the read
    partial_bins: set[int] = field(default_factory=set)  # Unix times of bins covered in part
    is_reordered: bool = False  # a canonical file has sorted the flows of its source
    decimal_marks: dict[str, DecimalMark] = field(default_factory=dict)  # by source
    logged: set[str] = field(default_factory=set)
    headings: dict[object, Any] = field(default_factory=dict)  # many files may share one header


@dataclass(frozen=True)
class Context:
    options: ReadOptions = field(default_factory=ReadOptions)
    source: str = ""  # the file or server, as messages name it
    report: Report = field(default_factory=Report)
    measure: Measure = "bits"
    since: pd.Timestamp | None = None  # only bins that start from then to `until` are wanted
    until: pd.Timestamp | None = None
    whole_bins: bool = False  # leave out the bins at either end that are covered only in part
    is_strict: bool = True  # a bad piece stops the read
    is_quiet: bool = False  # a trial, of which nothing is logged
    now: pd.Timestamp | None = None  # the time of a tick, which reports the rejects itself
    history: Callable[[], TrafficMatrix | None] = lambda: None  # the last day that a tick holds

    def about(self, source: str) -> Context:
        return replace(self, source=source)

    def with_options(self, **changes: Any) -> Context:
        return replace(self, options=replace(self.options, **changes))

    def use(self, *flags: str) -> None:
        """Record that a reader follows these fields of `ReadOptions`, whether given or not."""
        self.report.used.update(flags)

    def error(self, problem: str, place: str = "") -> InputError:
        return InputError(self._message(problem, place))

    def refuse(self, problem: str, pieces: int = 1, place: str = "") -> None:
        """For what a user can correct, such as a cell. If this returns, leave the pieces out."""
        if self.is_strict:
            raise self.error(problem, place)
        self._reject(Reject(self.source, self._message(problem, place), pieces), is_refusal=True)

    def leave_out(self, problem: str, pieces: int = 1, culprit: str = "") -> None:
        """For what no user can correct, such as the record of an exporter, the `culprit`."""
        self._reject(Reject(culprit or self.source, self._message(problem), pieces))

    def skip(self, reason: str, pieces: int = 1) -> None:
        """For what is left out through no fault, such as a row of totals. `inspect` lists it."""
        self.report.skipped.append(Reject(self.source, self._message(reason), pieces))

    @contextmanager
    def optional(self, measure: Measure) -> Iterator[Context]:
        """For a measure beside the bits, no fault of which may cost them."""
        try:
            yield replace(self, measure=measure, is_strict=False)
        except InputError as error:
            self._reject(Reject(self.source, str(error), 1))

    def warn(self, template: str, *arguments: object, level: int = logging.WARNING) -> None:
        """Only the first of each `template` is logged, since thousands of files may be alike."""
        if template not in self.report.logged and not self.is_quiet:
            self.report.logged.add(template)
            log.log(level, "%s", self._message(template % arguments if arguments else template))

    def inform(self, template: str, *arguments: object) -> None:
        self.warn(template, *arguments, level=logging.INFO)

    def warn_of_unused_flags(self) -> None:
        for option in fields(self.options):
            is_used = option.name in self.report.used or option.name in SPELLING_FLAGS
            if not is_used and getattr(self.options, option.name) not in (option.default, []):
                flag, purpose = flag_name(option.name), option.metadata["help"]
                log.warning("%s is not used for this input. Its purpose: %s", flag, purpose)

    def _reject(self, reject: Reject, *, is_refusal: bool = False) -> None:
        if not (self.now or self.is_quiet or reject in self.report.rejects):
            log.warning("%s", reject.message)
        self.report.rejects[reject] = is_refusal

    def _message(self, problem: str, place: str = "") -> str:
        return f"{self.source}, {place}: {problem}" if place else f"{self.source}: {problem}"
