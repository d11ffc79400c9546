"""Time a CCA fit on wide views beside cca-zoo's: python benchmarks/cca_fit.py [BINS FLOWS]."""

import sys
from time import perf_counter

import numpy as np
from cca_zoo.linear import RidgeCCA

from tmanom.subspace.cca import fit_cca

COMPONENTS, RANK, RIDGE = 8, 64, 0.1


def make_views(bins, flows):
    """Twenty shared factors of falling strength, and twenty of each view's own, under noise."""
    rng = np.random.default_rng(0)
    strengths = np.tile(0.85 ** np.arange(20), 2)
    common = rng.normal(size=(bins, 20))
    for _ in range(2):
        factors = np.hstack([common, rng.normal(size=(bins, 20))]) * strengths
        view = factors @ rng.normal(size=(40, flows)) + rng.normal(size=(bins, flows))
        yield view.astype(np.float32)


def correlations(first, second):
    return np.array([np.corrcoef(first[:, k], second[:, k])[0, 1] for k in range(COMPONENTS)])


def main(bins=2016, flows=10_000):
    views = list(make_views(bins + 500, flows))
    fitted = [view[:bins] for view in views]
    # cca-zoo whitens by (1 - c) C + c I, which is C + r I up to scale when c = r / (1 + r).
    penalties = [RIDGE * float(view.var(axis=0, ddof=1).mean()) for view in fitted]
    peer = RidgeCCA(COMPONENTS, shrinkage=[penalty / (1 + penalty) for penalty in penalties])

    began = perf_counter()
    ours = fit_cca(*fitted, ridge=RIDGE, rank=RANK)
    between = perf_counter()
    peer.fit(fitted)
    our_time, peer_time = between - began, perf_counter() - between

    print(f"CCA fit, {bins} bins by {flows} flows a view: {our_time:.2f} s")
    print(f"cca-zoo: {peer_time:.2f} s, {peer_time / our_time:.1f} times as long (target: 10)")
    for name, rows in (("fitted", slice(bins)), ("unseen", slice(bins, None))):
        first, second = (view[rows] for view in views)
        gap = correlations(ours.transform(first), ours.transform_second(second))
        gap -= correlations(*peer.transform([first, second]))
        print(
            f"first {COMPONENTS} correlations on {name} bins, ours less theirs: "
            f"{gap.min():+.4f} to {gap.max():+.4f} (target: within 0.01)"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
