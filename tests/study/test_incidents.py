from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from tmanom.study.incidents import KINDS, SUITES, inject
from tmanom.study.synth import synthesize

ALL_KINDS = [kind for kinds in SUITES.values() for kind in kinds]


@pytest.fixture(scope="module")
def clean():
    return synthesize(nodes=8, days=14, step=pd.Timedelta("15min"), incidents=0)[0]


def changes(before, after, incident):
    rows = slice(before.row_at(incident.start), before.row_at(incident.end))
    return after.values[rows].astype(float) - before.values[rows]


@pytest.mark.parametrize("seed", range(3))
def test_the_truth_accounts_for_every_changed_cell(clean, seed):
    since = clean.time_of(192)
    dirty, incidents = inject(clean, seed=seed, since=since)
    assert Counter(each.kind for each in incidents) == dict.fromkeys(KINDS, 6)
    assert incidents[0].start >= since
    assert all(b.start - a.end >= pd.Timedelta("2h") for a, b in pairwise(incidents))
    told = np.zeros(clean.values.shape, bool)
    for each in incidents:
        columns = [clean.flows.index(flow) for flow in each.flows]
        told[clean.row_at(each.start) : clean.row_at(each.end), columns] = True
        change = changes(clean, dirty, each)
        peak = max(change.clip(0).sum(axis=1).max(), (-change).clip(0).sum(axis=1).max())
        assert peak == pytest.approx(each.size_bps, rel=1e-4)
    np.testing.assert_array_equal(dirty.values != clean.values, told)


def test_each_kind_is_what_its_name_says(clean):
    dirty, incidents = inject(clean, seed=5, sizes=(0.1, 0.1))
    for each in incidents:
        change = changes(clean, dirty, each)
        origins, destinations = (len(set(ends)) for ends in zip(*each.flows, strict=True))
        adds = change.min() == 0 and each.size_bps == pytest.approx(0.1 * clean.usual_total, 0.01)
        assert {
            "spike": adds and len(each.flows) == 1,
            "many-to-one": adds and origins >= 3 and destinations == 1,
            "one-to-many": adds and origins == 1 and destinations >= 3,
            "shift": (origins, destinations) == (1, 2) and abs(change.sum(axis=1)).max() < 1e4,
            "drop": change.max() == 0 and 1 in (origins, destinations),
            "network-wide": origins == destinations == 8,
        }[each.kind], each


def test_each_subtle_kind_is_what_its_name_says(clean):
    seen = set()
    for seed in range(4):
        dirty, incidents = inject(clean, seed=seed, kinds=SUITES["subtle"], sizes=(0.1, 0.1))
        for each in incidents:
            columns = [clean.flows.index(flow) for flow in each.flows]
            rows = slice(clean.row_at(each.start), clean.row_at(each.end))
            was, now = (part.values[rows, columns].sum(axis=1) for part in (clean, dirty))
            hours, kept = (each.end - each.start) / pd.Timedelta("1h"), now / was
            one_node = 1 in (len(set(ends)) for ends in zip(*each.flows, strict=True))
            small = np.median(was) < clean.usual_total / 6
            assert (
                one_node
                and {
                    "creep": hours >= 8 and len(columns) == 1 and (np.diff(now - was) > 0).all(),
                    "drain": hours >= 8 and kept[0] > 0.9 and 0.2 <= kept[-1] <= 0.5,
                    "ceiling": hours >= 4 and np.median(now) == pytest.approx(now.max(), 1e-4),
                    "dead-flow": 1 <= hours <= 3 and len(columns) == 1 and kept.max() <= 0.05,
                    "small-outage": hours <= 2 and small and kept.max() <= 0.3,
                    "small-flood": hours <= 2 and small and kept.min() > 1.4,
                }[each.kind]
            ), each
            seen.add(each.kind)
    assert seen == set(SUITES["subtle"])


def test_the_seed_decides(clean):
    assert inject(clean, seed=1)[1] == inject(clean, seed=1)[1] != inject(clean, seed=2)[1]


def test_estimates_see_the_incident_too(clean):
    dirty, _ = inject(replace(clean, estimates=clean.values), seed=0)
    np.testing.assert_array_equal(dirty.estimates, dirty.values)


@pytest.mark.parametrize("seed", range(40))
def test_tiny_sparse_and_gappy_networks_keep_their_gaps(clean, seed):
    rng = np.random.default_rng(seed)
    flows = [clean.flows[k] for k in np.sort(rng.permutation(64)[: rng.choice([1, 2, 5, 30])])]
    small = clean.rows(0, rng.choice([1, 5, 40, 600])).with_flows(flows)
    small.values[rng.random(small.values.shape) < rng.choice([0, 0.8, 1])] = 0
    small.values[rng.random(small.values.shape) < rng.choice([0, 0.5])] = np.nan
    small.values[100:200] = np.nan
    dirty, incidents = inject(small, seed=seed, kinds=ALL_KINDS if seed % 2 else KINDS)
    np.testing.assert_array_equal(np.isnan(dirty.values), np.isnan(small.values))
    assert not (dirty.values < 0).any()
    assert all(np.nansum(abs(changes(small, dirty, each))) > 0 for each in incidents)


def test_nothing_is_planted_after_the_end(clean):
    assert inject(clean, seed=0, since=clean.end + clean.step)[1] == []
