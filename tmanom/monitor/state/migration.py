"""From version 1 of the state, which kept its ledger and its shares in the cache.

There, a value is an .npz file whose array `tree` holds JSON. An object in that is a list: the
name of its type, and then its fields in order. A damaged value is skipped, so that the files
that it spoke of are read again.
"""

import io
import json
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tmanom.monitor.state.layouts import Layouts
from tmanom.monitor.state.ledger import Entry, Ledger, Stamp
from tmanom.monitor.state.shares import Share, Shares
from tmanom.monitor.state.store import Store
from tmanom.traffic.matrix import Flow, TrafficMatrix

_DAMAGE = (EOFError, LookupError, TypeError, ValueError, zipfile.BadZipFile, zlib.error)


def migrate(store: Store) -> None:
    """Bring the state to this version, as part of the open transaction."""
    if store.version > 1:
        return
    store.extend_schema()
    store.sql("UPDATE events SET alias = id WHERE ongoing")
    with suppress(*_DAMAGE):
        _move_shares(store)
    with suppress(*_DAMAGE):
        _move_ledger(store)
    store.sql("DELETE FROM cache")


def _move_shares(store: Store) -> None:
    [_, *stored], arrays = _cached(store, "shares")
    shares = Shares(store, Layouts(store))
    for _, [_, *files], head, [_, first], matrix in stored:
        _, [_, start], [_, step], [_, *flows], [_, values], _ = matrix
        traffic = TrafficMatrix(
            pd.Timestamp(start),
            pd.Timedelta(step),
            tuple(Flow(origin, destination) for _, origin, destination in flows),
            arrays[values],
        )
        total = float(np.nansum(traffic.values, dtype=float))
        shares.add(Share(tuple(files), head.encode("latin-1"), pd.Timestamp(first), total), traffic)


def _move_ledger(store: Store) -> None:
    [_, [_, *watched], old_until, _], _ = _cached(store, "files")
    ledger = Ledger(store)
    recent = zip(watched[::2], watched[1::2], strict=True)
    for path, [_, modified, size] in sorted(recent, key=lambda pair: pair[1]):
        ledger.note(path, Entry(Stamp(modified, size)))
    old = {}
    for folder, names in json.loads(zlib.decompress(store.cached("old") or b"")).items():
        for path in (Path(folder, name) for name in names.split("/")):
            with suppress(OSError):
                if (found := path.stat()).st_mtime <= old_until:  # else it has changed since
                    old[str(path)] = Stamp(found.st_mtime, found.st_size)
    ledger.retire(old)


def _cached(store: Store, name: str) -> tuple[Any, dict[str, Any]]:
    with np.load(io.BytesIO(store.cached(name) or b""), allow_pickle=False) as packed:
        arrays = dict(packed)
    _, tree = json.loads(arrays["tree"].tobytes())
    return tree, arrays
