"""`tmanom mark`."""

from typing import Annotated

import typer

from tmanom.cli.shared import State, TableOrJson
from tmanom.errors import InputError, UsageError

EventId = Annotated[
    str | None,
    typer.Argument(metavar="ID", help="The event: its id, the start of that, or a time in it."),
]
VerdictName = Annotated[
    str | None,
    typer.Argument(metavar="VERDICT", help="acknowledged, real, expected or false."),
]
Note = Annotated[
    str, typer.Option("--note", metavar="TEXT", help="Why. Notices and pages show it.")
]
Undo = Annotated[bool, typer.Option("--undo", metavar="", help="Remove the event's mark.")]


def command(
    event_id: EventId = None,
    verdict: VerdictName = None,
    *,
    state: State,
    note: Note = "",
    undo: Undo = False,
    output_format: TableOrJson = "table",
) -> None:
    """Record a verdict on an event: acknowledged, real, expected or false. With none, list them.

    \b
    tmanom mark 20260314T0230 acknowledged --state /var/lib/tmanom
    tmanom mark 20260314T0100 expected --state /var/lib/tmanom --note backup
    tmanom mark 20260314T0100 --undo --state /var/lib/tmanom
    tmanom mark --state /var/lib/tmanom
    """
    from tmanom.answers.mark import Mark
    from tmanom.answers.store import Answers
    from tmanom.events.event import Verdict
    from tmanom.monitor.recall import recalling
    from tmanom.option_values import checked
    from tmanom.output.answers import print_marks
    from tmanom.study.explanation.lookup import is_named

    if (verdict and undo) or bool(event_id) != bool(verdict or undo) or (note and not verdict):
        raise UsageError(
            "give an event's id and a verdict (acknowledged, real, expected or false), an id and "
            "--undo, or neither to list the marks."
        )
    store = Answers(state, Mark)
    with recalling(state) as recall:
        marks, zone, now = store.load(), recall.settings.zone, recall.state.now
        event = recall.find(event_id) if event_id and verdict else None
    if event is not None:
        earlier = next((mark for mark in marks if mark.id == event.id), None)
        given = checked(verdict, Verdict, "the verdict")
        marks = [Mark.of(event, given, note, now.to_pydatetime(), earlier)]
        store.write(marks[0])
    elif event_id:
        marks = [mark for mark in marks if is_named(mark.id, event_id)]
        if len(marks) != 1:
            raise InputError(f"{event_id} fits {len(marks)} marks. `tmanom mark` lists them.")
        store.remove(marks[0])
    print_marks(marks, zone, output_format, are_undone=undo)
