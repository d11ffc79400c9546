"""The settings under which the stored traffic was read and scored."""

from typing import Any

from tmanom.detector.options import DetectOptions
from tmanom.detector.settings import DEFAULT_HISTORY
from tmanom.errors import InputError
from tmanom.ingest.options import ReadOptions
from tmanom.monitor.state.checkpoint import Checkpoint
from tmanom.monitor.state.store import Store
from tmanom.options import flag_name

# Bins that were read under other values of these do not compare with the stored ones.
_MEANING = (
    "unit", "step", "counters", "timezone", "query", "series_labels", "table", "preset",
    "where", "origin_column", "destination_column", "value_column", "bytes_column", "node_names",
    "sample_time", "tenant", "links", "series", "reply_bytes_column",
)  # fmt: skip
_READ_FROM_SOURCES = (
    "bins", "counts", "layouts", "files", "old_files", "shares", "share_bins", "rejects",
    "tracker", "totals",
)  # fmt: skip


def check_settings(
    store: Store, detecting: DetectOptions, reading: ReadOptions, *, accept: bool
) -> None:
    """Refuse settings that differ from the stored ones or, to `accept` them, drop what they void.

    They are stored under the names of their flags, and only where they are not the default, so
    a later release's options are no change.
    """
    given = _chosen(detecting, DetectOptions()) | {
        name: value for name, value in _chosen(reading, ReadOptions()).items() if name in _MEANING
    }
    if given.get("history") == DEFAULT_HISTORY:
        del given["history"]
    stored = store.fact("settings")
    if reading.links:  # the map's name and its rows may change, but not whether there is one
        from tmanom.ingest.topology.interface_map import has_map

        mapped = has_map(reading)
        if mapped or (mapped is None and "interface_map" in stored):
            given["interface_map"] = "given"
    names = sorted(name for name in {*given, *stored} if given.get(name) != stored.get(name))
    if not names:
        return
    checkpoint = Checkpoint.load(store)
    has_begun = checkpoint is not None and checkpoint.position is not None
    reread = not has_begun or any(name in (*_MEANING, "interface_map") for name in names)
    if has_begun and not accept:
        changes = (
            f"{flag_name(name)} was {stored.get(name, 'the default')} "
            f"and is now {given.get(name, 'the default')}"
            for name in names
        )
        cost = "fits anew on the stored traffic"
        if reread:
            cost = "replaces the stored traffic by what the sources still hold"
        raise InputError(
            f"the settings differ from those of {store.path}: {'; '.join(changes)}. Go back "
            f"to those, or run once with --accept-changes, which keeps the events and {cost}."
        )
    store.sql("DELETE FROM cache")
    if reread and checkpoint is not None:
        for table in _READ_FROM_SOURCES:
            store.sql(f"DELETE FROM {table}")
        fresh = Checkpoint.first(checkpoint.last_tick)
        fresh.unusable_since = checkpoint.unusable_since  # by which its event is known
        fresh.save(store)
    store.set_fact("settings", given)


def _chosen(options: Any, defaults: Any) -> dict[str, Any]:
    values = vars(options).items()
    return {name: value for name, value in values if value not in ([], getattr(defaults, name))}
