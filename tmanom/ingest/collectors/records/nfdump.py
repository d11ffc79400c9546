"""The outputs of nfdump that cannot be summed, and the command that gives one that can."""

import re

HOW_TO_EXPORT = (
    "Export the records with: nfdump -R FOLDER -o 'csv:%tsr,%ter,%ra,%nhb,%sas,%das,%pkt,%byt' "
    "(up to 1.7.4: nfdump -R FOLDER -o csv)"
)
_TIME = r"(?:\d{4}-\d\d-\d\d \d\d:\d\d:\d\d|\d{10})(?:\.\d+)?"
_ADDRESS = r"(?:\d+\.\d+\.\d+\.\d+|[\da-f]*:[\da-f]*:[\da-f:.]*)"
_OTHER_OUTPUTS = {
    "it is nfdump's CSV without its header, as -q writes it": re.compile(
        rf"{_TIME},(?:{_TIME}|\d+\.\d+,\w+),(?:[\d.]+,)?{_ADDRESS},(?:\d+,)?{_ADDRESS},"
    ),
    "it is one of nfdump's tables for people, which round their sizes and name no router": (
        re.compile(
            r"(?:Date (?:first seen|flow start)|Event time)  |Top \d+ .* ordered by "
            rf"|Aggregated flows \d|{_TIME} .*:\d+(?:\.\d+)? +-> +\S+:\d"
        )
    ),
}


def other_output(opening: str) -> str | None:
    """The problem and its fix, if `opening` is the start of such an output."""
    problems = (problem for problem, start in _OTHER_OUTPUTS.items() if start.match(opening))
    return next((f"{problem}. {HOW_TO_EXPORT}" for problem in problems), None)
