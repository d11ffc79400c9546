"""A rolling fit that was stored goes on exactly as one that was not."""

import zlib
from functools import cache

import msgspec
import numpy as np
import pytest

from tmanom.detector import packing
from tmanom.detector.options import DetectOptions
from tmanom.detector.packing import pack, unpack
from tmanom.detector.rolling import RollingFit
from tmanom.detector.settings import Settings
from tmanom.study.synth import synthesize

TRAFFIC = synthesize(nodes=4, days=4, incidents=2, measures=("packets", "flows"))[0]
STORED_AT = 3 * 288 + 100


@cache
def advanced(**options):
    settings = Settings.parse(DetectOptions(**options))
    rolling = RollingFit(TRAFFIC.time_of(3 * 288))
    list(rolling.advance(TRAFFIC.rows(0, STORED_AT), settings))
    return pack(rolling), next(rolling.advance(TRAFFIC, settings)), settings


@pytest.mark.parametrize(
    "options",
    [{}, {"method": "pca"}, {"views": "estimated"}, {"method": "deep-cca", "views": "aggregated"}],
    ids=str,
)
def test_scores_and_expected_rates_are_the_same_after_storing(options):
    packed, wanted, settings = advanced(**options)
    (found,) = unpack(packed).advance(TRAFFIC, settings)
    assert (found.model.flows, found.model.limit) == (wanted.model.flows, wanted.model.limit)
    np.testing.assert_allclose(found.q, wanted.q, rtol=1e-4)
    np.testing.assert_allclose(found.expected(slice(9))[0], wanted.expected(slice(9))[0], rtol=1e-4)


def test_a_fit_that_waits_for_history_is_stored_too():
    found = unpack(pack(RollingFit(TRAFFIC.start, shortfall="too little")))
    assert (found.position, found.model, found.shortfall) == (TRAFFIC.start, None, "too little")


def test_damage_anywhere_gives_none():
    packed = advanced()[0]
    for place in np.linspace(0, len(packed) - 1, 50).astype(int):
        assert unpack(packed[:place]) is None
        assert unpack(packed[:place] + bytes([packed[place] ^ 1]) + packed[place + 1 :]) is None
    assert unpack(None) is None


def test_another_version_gives_none(monkeypatch):
    packed = advanced()[0]
    monkeypatch.setattr(packing, "VERSION", packing.VERSION + 1)
    assert unpack(packed) is None


@pytest.mark.parametrize(
    "change",
    [{"method": "os:getcwd"}, {"method": "pca"}, {"limit": "high"}, {"scorer": {}}, {"flows": [1]}],
    ids=str,
)
def test_a_record_that_is_not_as_declared_gives_none(change):
    def sealed(record):
        body = msgspec.msgpack.encode(record)
        return zlib.crc32(body).to_bytes(4) + body

    record = msgspec.msgpack.decode(advanced()[0][4:])
    assert unpack(sealed(record)) is not None
    record["model"] |= change
    assert unpack(sealed(record)) is None
