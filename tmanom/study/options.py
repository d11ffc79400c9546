"""The options of `sweep-pcs` and `evaluate`, as users give them."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields, make_dataclass
from pathlib import Path
from typing import Literal

from tmanom.detector.methods import METHODS
from tmanom.detector.options import DetectOptions
from tmanom.errors import UsageError
from tmanom.options import one_of, option
from tmanom.traffic.measures import MEASURES, Measure
from tmanom.views.registry import VIEWS

Suite = Literal["abrupt", "subtle", "measures", "links", "pages"]
KINDS_HELP = (
    "Incidents to inject: abrupt, subtle (slow and small ones), floods, all, or single kinds "
    "such as drain. Default: abrupt, and floods if there are packets or flow counts."
)


@dataclass(frozen=True, kw_only=True)
class SweepOptions:
    """The sweep."""

    method: list[str] | None = option(
        None, f"Methods side by side: {one_of([*METHODS, 'all'])}. Default: pca,cca.", "NAME,..."
    )
    views: list[str] | None = option(
        None,
        f"Second views: auto, {one_of([*VIEWS, 'all'])}. Default: auto.",
        "NAME,...",
    )
    components: str = option("1-20", "Component counts, such as 1-20 or 2,4,8.", "COUNTS")
    full: bool = option(
        False,
        "Also measure events, recall of injected incidents, aggregation levels, and how far an "
        "anomaly turns the subspace. Several times slower; --report implies it.",
    )
    seed: int = option(0, "Seed of the injected incidents.", "N")


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions:
    """The comparison."""

    method: list[str] | None = option(
        None,
        f"Methods to set beside the baselines: {one_of([*METHODS, 'all'])}. Default: cca,pca.",
        "NAME,...",
    )
    since: str | None = option(
        None,
        "Score from TIME on, each bin from earlier data alone. Default: the last 7 days, "
        "or from before the first of --incidents.",
        "TIME",
    )
    until: str | None = option(None, "Leave out the traffic from TIME on.", "TIME")
    suite: Suite | None = option(
        None,
        "What to inject: abrupt, subtle (slow and small incidents), measures (floods and scans), "
        "links (abrupt ones, seen only on the links of --routing), or pages (outages, floods and "
        "collapses). Default: abrupt with network-wide changes, and then pages.",
        "NAME",
    )
    incidents: Path | None = option(
        None,
        "Known incidents to use instead of injected ones: a table of start and end, or a "
        "monitor's state, for the events marked real.",
        "FILE",
    )
    kinds: list[str] | None = option(
        None, "Kinds to inject in place of the suite's, such as spike,drain, or all.", "NAME,..."
    )
    rounds: int = option(8, "Copies of the traffic, each with its own incidents.", "N")
    sizes: str | None = option(
        None,
        "Added traffic as a share of the usual total, such as 0.5%-32%. Default: the suite's.",
        "LOW-HIGH",
    )
    seed: int = option(0, "Seed of the injected incidents.", "N")


def _detector_without(*names: str) -> type:
    """The detector's options, less those that a study varies or has no use for."""
    kept = [
        (field.name, field.type, option(field.default, **field.metadata))
        for field in fields(DetectOptions)
        if field.name not in names
    ]
    doc = {"__doc__": DetectOptions.__doc__}
    return make_dataclass("Detector", kept, namespace=doc, frozen=True, kw_only=True)


SweepDetector = _detector_without("method", "views", "components", "refit")
EvaluateDetector = _detector_without("method", "limit", "confidence", "min_size")


def parse_names(given: Sequence[str], known: Sequence[str], flag: str) -> list[str]:
    """Names from a repeated or comma-separated flag. `all` is each of `known` but `auto`."""
    names: list[str] = []
    for name in _split(given):
        if name not in (*known, "all"):
            raise UsageError(f"{flag}: {name!r} is not one of {', '.join(known)} or all.")
        names += [other for other in known if other != "auto"] if name == "all" else [name]
    return list(dict.fromkeys(names))


def _split(given: Sequence[str]) -> list[str]:
    text = given if isinstance(given, str) else ",".join(given)
    return re.split(r"[,\s]+", text.strip(", ").lower())


def parse_kinds(
    given: Sequence[str] | None,
    measures: Collection[Measure] = (),
    fix: str = "Add --measures all.",
    suites: Mapping[str, Sequence[str]] | None = None,
) -> list[str]:
    """The kinds of incident that --kinds names, singly or by suite, in their usual order.

    A suite stands for those that traffic with these `measures` can hold. `suites` are by
    default those of `synth`.
    """
    from tmanom.study.incidents import NEEDS, SUITES, possible_kinds

    suites = suites or SUITES
    known = [kind for kinds in suites.values() for kind in kinds]
    named = {**suites, "all": known, "default": (*suites["abrupt"], *suites["floods"])}
    parse_names(given or ["all"], list(dict.fromkeys([*suites, *known])), "--kinds")
    chosen: set[str] = set()
    for name in _split(given) if given else ["default"]:
        kinds = named.get(name, (name,))
        if not (possible := possible_kinds(kinds, measures)):
            raise UsageError(
                f"--kinds {name} needs traffic with counts of {NEEDS[kinds[0]]}. {fix}"
            )
        chosen.update(possible)
    return [kind for kind in known if kind in chosen]


def parse_measures(given: Sequence[str] | None) -> list[Measure]:
    """Those that --measures asks `synth` for, beside bits."""
    names = parse_names(given or ["bits"], MEASURES, "--measures")
    return [name for name in MEASURES[1:] if name in names]


def parse_counts(text: str, most: int) -> list[int]:
    """`1-20`, `2,4,8` or a mix of the two, in rising order."""
    counts: set[int] = set()
    for part in re.split(r"[,\s]+", re.sub(r" *(?:-|\.\.|:) *", "-", str(text).strip(", "))):
        match = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", part)
        low, high = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
        if not 1 <= low <= high <= most:
            raise UsageError(
                f"--components: {part!r} is not a count or a rising range from 1 to {most}. "
                "Write counts such as 1-20 or 2,4,8."
            )
        counts.update(range(low, high + 1))
    return sorted(counts)


def parse_sizes(text: str) -> tuple[float, float]:
    """`1%-20%`, or one size such as `5%`, as the least and the largest share."""
    if match := re.fullmatch(r"(?:(\d*\.?\d+)%?-)?(\d*\.?\d+)%", text.replace(" ", "")):
        low, high = float(match[1] or match[2]) / 100, float(match[2]) / 100
        if 1e-6 <= low <= high <= 100:
            return low, high
    raise UsageError(f"--sizes: {text!r} is not a range of sizes. Write one such as 1%-20%.")


def check_seed(seed: int) -> None:
    if seed < 0:
        raise UsageError("--seed must be 0 or more.")
