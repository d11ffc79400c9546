"""The recommendation that follows from a sweep's figures."""

from collections.abc import Sequence

from tmanom.study.flags import Row

_MAX_FLAGGED = 0.06  # recall that is bought with more flagged bins than this does not count
_CLEAR_GAIN = 0.1  # in recall; less is within the noise of a few dozen incidents
_STEADY = 0.6  # the worst overlap at which the count still matters little


def series_name(row: Row) -> str:
    """Such as `pca` or `cca (week)`."""
    return f"{row['method']} ({row['view']})" if row["view"] else str(row["method"])


def recommend(summaries: Sequence[Row], rows: Sequence[Row]) -> str:
    """The steadiest method among those whose recall is not clearly below the best."""
    affordable = max(_MAX_FLAGGED, min(summary["flagged_share"] for summary in summaries))
    rows = [row for row in rows if row["flagged_share"] <= affordable]
    choices = [_at_its_best(summary, rows) for summary in summaries]
    fit = [choice for choice in choices if choice["flagged_share"] <= affordable]
    top = max(map(_recall, fit))
    fit = [choice for choice in fit if _recall(choice) > top - _CLEAR_GAIN]
    best = max(fit, key=lambda choice: (choice["worst_overlap"] or 0, _recall(choice)))
    if best["worst_overlap"] is None and best["recall"] is None:
        return "One count shows no trend: give several, such as --components 1-20, or add --full."

    flags = f"--method {best['method']}"
    if best["view"] and "+" not in best["view"]:
        flags += f" --views {best['view']}"
    if best["automatic"]:
        flags += f" and let it choose the components ({best['components']} here)"
    else:
        flags += f" --components {best['components']}"
    others = [choice for choice in choices if choice is not best]
    rivals = [choice for choice in others if choice["method"] != best["method"]] or others
    advice = f"Use {flags}: {', and '.join(_reasons(best, rivals))}."
    for rival in rivals:
        if rival["flagged_share"] > affordable and _recall(rival) > _recall(best):
            advice += (
                f" {series_name(rival)} caught more, but flags {rival['flagged_share']:.0%} of the "
                "bins; try it with a lower --alarms-per-day."
            )
    return advice


def _recall(row: Row) -> float:
    return float(row["recall"] or 0)


def _at_its_best(summary: Row, rows: Sequence[Row]) -> Row:
    """The method at its usual count, unless another count catches clearly more."""
    own = (row for row in rows if series_name(row) == series_name(summary))
    better = max(own, key=_recall, default=summary)
    if _recall(better) < _recall(summary) + _CLEAR_GAIN:
        return summary
    return {**summary, **better, "automatic": False}


def _reasons(best: Row, rivals: Sequence[Row]) -> list[str]:
    def against(key: str, form: str) -> str:
        known = [other for other in rivals if other[key] is not None]
        rival = max(known, key=lambda other: other[key], default=None)
        return f" (against {rival[key]:{form}} for {series_name(rival)})" if rival else ""

    reasons = []
    if best["recall"] is not None:
        reasons.append(
            f"it caught {best['recall']:.0%} of the injected incidents{against('recall', '.0%')}"
        )
    if not best["flagged_bins"]:
        reasons.append("it flags none of this traffic")
    elif (overlap := best["worst_overlap"]) is not None:
        reasons.append(
            f"between any two counts from {best['fewest_components']} to "
            f"{best['most_components']} its "
            f"flagged bins overlap by {'at least' if overlap >= _STEADY else 'as little as'} "
            f"{overlap:.2f}{against('worst_overlap', '.2f')}"
            + (", so trust only the events that several counts find" if overlap < _STEADY else "")
        )
    return reasons
