"""Silences and marks, for people and for programs."""

from collections.abc import Sequence
from zoneinfo import ZoneInfo

import msgspec
import pandas as pd

from tmanom.answers.mark import SIZE_ALLOWANCE, Mark
from tmanom.answers.silence import Silence
from tmanom.output.records import json_text
from tmanom.output.terminal import printable
from tmanom.traffic.quantities import format_duration, format_rate


def print_silences(silences: Sequence[Silence], zone: ZoneInfo, form: str) -> None:
    ordered = sorted(silences, key=lambda silence: silence.start)
    if form == "json":
        records = [msgspec.to_builtins(silence) for silence in ordered]
        print(json_text({"silences": records}), end="")
        return
    for silence in ordered:
        start, end = (time.astimezone(zone) for time in (silence.start, silence.end))
        span = f"{start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M %Z}"
        print(printable(f"{silence.id}  {span if start < end else 'cancelled'}  {silence.subject}"))
        _print_note(silence.comment, silence.author)
    if not silences:
        print("No silences.")


def print_marks(marks: Sequence[Mark], zone: ZoneInfo, form: str, *, are_undone: bool) -> None:
    if form == "json":
        print(json_text({"marks": msgspec.to_builtins(marks)}), end="")
        return
    for mark in marks:
        verdict = f"no longer {mark.verdict}" if are_undone else mark.verdict
        print(printable(f"{mark.id}  {verdict}  {mark.kind} {mark.where}"))
        _print_note(mark.note, f"{mark.author} {mark.time.astimezone(zone):%Y-%m-%d %H:%M}".strip())
        if mark.excuses and not are_undone:
            print(f"  {_reach(mark)}")
    if not marks:
        print("No marks.")


def _print_note(note: str, signature: str) -> None:
    print(printable(f"  {' '.join(note.split()) or 'No note'} ({signature or 'unsigned'})"))


def _reach(mark: Mark) -> str:
    size = format_rate(SIZE_ALLOWANCE * mark.size, mark.measure)
    if mark.lost:
        size = f"a loss of {mark.most_lost():.0%}"
    length = format_duration(pd.Timedelta(mark.longest))
    if mark.ongoing:
        length = "about twice its length"
    return f"The same change there no longer pages, up to {size} and {length}."
