"""The recommendation that follows from a sweep's figures."""

from collections.abc import Sequence

from tmanom.study.flags import Row

_MOST_FLAGGED = 0.06  # recall that is bought with more flagged bins than this does not count
_CLEAR_GAIN = 0.1  # in recall; less is within the noise of a few dozen incidents
_STEADY = 0.6  # the worst overlap at which the count still matters little


def series_name(row: Row) -> str:
    """Such as `pca` or `cca (week)`."""
    return f"{row['method']} ({row['view']})" if row["view"] else str(row["method"])


def recommend(summaries: Sequence[Row], rows: Sequence[Row]) -> str:
    """The steadiest method among those whose recall is not clearly below the best."""
    affordable = max(_MOST_FLAGGED, min(each["flagged_share"] for each in summaries))
    fit = [each for each in summaries if each["flagged_share"] <= affordable]
    top = max(each["recall"] or 0 for each in fit)
    fit = [each for each in fit if (each["recall"] or 0) > top - _CLEAR_GAIN]
    best = max(fit, key=lambda each: (each["worst_overlap"] or 0, each["recall"] or 0))
    if best["worst_overlap"] is None and best["recall"] is None:
        return "One count shows no trend: give several, such as --components 1-20, or add --full."

    own = [
        row
        for row in rows
        if series_name(row) == series_name(best) and row["flagged_share"] <= affordable
    ]
    better = max(own, key=lambda row: row["recall"] or 0, default=best)
    gains = (better["recall"] or 0) >= (best["recall"] or 0) + _CLEAR_GAIN
    chosen = better if gains else best
    flags = f"--method {best['method']}"
    if best["view"] and "+" not in best["view"]:
        flags += f" --views {best['view']}"
    if gains or not best["automatic"]:
        flags += f" --components {chosen['components']}"
    else:
        flags += f" and let it choose the components ({best['components']} here)"
    others = [each for each in summaries if each is not best]
    rivals = [each for each in others if each["method"] != best["method"]] or others
    return f"Use {flags}: {', and '.join(_reasons(best, chosen, rivals))}."


def _reasons(best: Row, chosen: Row, rivals: Sequence[Row]) -> list[str]:
    def against(key: str, form: str) -> str:
        known = [each for each in rivals if each[key] is not None]
        rival = max(known, key=lambda each: each[key], default=None)
        return f" (against {rival[key]:{form}} for {series_name(rival)})" if rival else ""

    reasons = []
    if chosen["recall"] is not None:
        reasons.append(
            f"it caught {chosen['recall']:.0%} of the injected incidents{against('recall', '.0%')}"
        )
    if not chosen["flagged_bins"]:
        reasons.append("it flags none of this traffic")
    elif (overlap := best["worst_overlap"]) is not None:
        reasons.append(
            f"from {best['fewest_components']} to {best['most_components']} components its "
            f"flagged bins overlap by {'at least' if overlap >= _STEADY else 'as little as'} "
            f"{overlap:.2f}{against('worst_overlap', '.2f')}"
            + (", so trust only the events that several counts find" if overlap < _STEADY else "")
        )
    return reasons
