"""What `tmanom classify` shows on a terminal."""

from collections import Counter
from zoneinfo import ZoneInfo

from rich import box
from rich.table import Table
from rich.text import Text

from tmanom.classifier.job import Classification
from tmanom.classifier.model import UNKNOWN
from tmanom.classifier.validation import Validation
from tmanom.output.events import events_table
from tmanom.output.terminal import console, printable


def print_classification(result: Classification, zone: ZoneInfo) -> None:
    """The events come first, so that the verdict on the classifier stays on the screen."""
    screen, method = console(), result.classifier.method
    if result.events:
        screen.print(events_table(result.events, zone), "")
    counts = Counter(event.label or "data faults" for event in result.events)
    tally = ", ".join(f"{count} {label}" for label, count in counts.most_common())
    screen.print(printable(f"Events: {tally}." if tally else "No events."))
    if result.validation is not None:
        screen.print("\nCross-validated by time. A row is the true label, a column the answer.")
        screen.print(_confusion_table(result.validation, method))
        screen.print(describe_training(result, result.validation))


def describe_training(result: Classification, checked: Validation) -> str:
    count = len(checked.truth)
    examples = (
        f"the {count} injected incidents that were detected, of {result.injected}"
        if result.injected
        else f"{count} labelled events"
    )
    return (
        f"Accuracy on {examples}: {checked.accuracy(checked.predicted):.0%} by "
        f"{result.classifier.method}, counting {UNKNOWN} as wrong, and "
        f"{checked.accuracy(checked.by_rule):.0%} by the rule-based kind alone."
    )


def _confusion_table(checked: Validation, method: str) -> Table:
    """Columns go by the rows' numbers, which fit any terminal."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column("Label", overflow="fold")
    for heading in (*range(1, len(checked.labels) + 1), UNKNOWN, method, "kind"):
        table.add_column(str(heading), justify="right", no_wrap=True)
    for number, (label, answers) in enumerate(checked.confusion().items(), 1):
        counts = (
            Text(str(count), "bold green" if answer == label else "red" if count else "dim")
            for answer, count in answers.items()
        )
        shares = (checked.accuracy(given, label) for given in (checked.predicted, checked.by_rule))
        table.add_row(f"{number} {printable(label)}", *counts, *map("{:.0%}".format, shares))
    return table
