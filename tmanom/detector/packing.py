"""A rolling fit as bytes, for the monitor's cache.

The bytes are a CRC-32 and one MessagePack record. msgspec checks each field against its declared
type. The only name in the data is a key of `METHODS`, whose method declares its scorer's record.
"""

import zlib

import msgspec
import pandas as pd

from tmanom.array_records import array_of, to_record
from tmanom.detector.method import method_named
from tmanom.detector.methods import METHODS
from tmanom.detector.model import Model
from tmanom.detector.rolling import RollingFit
from tmanom.detector.routes import Routes
from tmanom.traffic.matrix import Flow
from tmanom.traffic.measures import Measure

# Raise it when a stored number changes its meaning. A model of another version is fitted anew.
VERSION = 5
_CHECKSUM_BYTES = 4


class _Model(msgspec.Struct):
    method: str
    flows: tuple[Flow, ...]
    totals: dict[Measure, float]
    limit: float
    routes: Routes | None
    scorer: msgspec.Raw  # of the method's `scorer_type`


class _RollingFit(msgspec.Struct):
    version: int
    position: pd.Timestamp
    fitted_at: pd.Timestamp | None
    shortfall: str | None
    model: _Model | None


def pack(rolling: RollingFit) -> bytes:
    stored = None
    if model := rolling.model:
        stored = _Model(
            method=model.method,
            flows=model.flows,
            totals=model.totals,
            limit=model.limit,
            routes=model.routes,
            scorer=msgspec.Raw(_encoded(model.scorer)),
        )
    record = _RollingFit(VERSION, rolling.position, rolling.fitted_at, rolling.shortfall, stored)
    body = _encoded(record)
    return _checksum(body) + body


def unpack(packed: bytes | None) -> RollingFit | None:
    """None if the bytes are damaged or of another version, so that the caller fits anew."""
    body = memoryview(packed or b"")[_CHECKSUM_BYTES:]
    if not packed or packed[:_CHECKSUM_BYTES] != _checksum(body):
        return None
    try:
        record = msgspec.msgpack.decode(body, type=_RollingFit, dec_hook=_from_plain)
        if record.version != VERSION or (record.model and record.model.method not in METHODS):
            return None
        model = _restored(record.model) if record.model else None
    except msgspec.DecodeError:
        return None
    return RollingFit(record.position, model, record.fitted_at, record.shortfall)


def _restored(stored: _Model) -> Model:
    scorer_type = method_named(stored.method).scorer_type
    return Model(
        method=stored.method,
        flows=stored.flows,
        totals=stored.totals,
        limit=stored.limit,
        routes=stored.routes,
        scorer=msgspec.msgpack.decode(stored.scorer, type=scorer_type, dec_hook=_from_plain),
    )


def _checksum(body: bytes | memoryview) -> bytes:
    return zlib.crc32(body).to_bytes(_CHECKSUM_BYTES)


def _encoded(record: object) -> bytes:
    return msgspec.msgpack.encode(record, enc_hook=_to_plain)


def _to_plain(value: object) -> object:
    return value.isoformat() if isinstance(value, pd.Timestamp) else to_record(value)


def _from_plain(kind: type, plain: object) -> object:
    return pd.Timestamp(msgspec.convert(plain, str)) if kind is pd.Timestamp else array_of(plain)
