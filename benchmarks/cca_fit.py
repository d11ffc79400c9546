"""Time a CCA fit on wide views beside cca-zoo's."""

from time import perf_counter

from processes import Row

BINS, FLOWS = 2016, 10_000
COMPONENTS, RANK, RIDGE = 8, 64, 0.1


def make_views():
    """Twenty shared factors of falling strength, and twenty of each view's own, under noise."""
    import numpy as np

    rng = np.random.default_rng(0)
    strengths = np.tile(0.85 ** np.arange(20), 2)
    common = rng.normal(size=(BINS, 20))
    for _ in range(2):
        factors = np.hstack([common, rng.normal(size=(BINS, 20))]) * strengths
        view = factors @ rng.normal(size=(40, FLOWS)) + rng.normal(size=(BINS, FLOWS))
        yield view.astype(np.float32)


def rows(folder):
    from cca_zoo.linear import RidgeCCA

    from tmanom.subspace.cca import fit_cca

    views = list(make_views())
    # cca-zoo whitens by (1 - c) C + c I, which is C + r I up to scale when c = r / (1 + r).
    penalties = [RIDGE * float(view.var(axis=0, ddof=1).mean()) for view in views]
    peer = RidgeCCA(COMPONENTS, shrinkage=[penalty / (1 + penalty) for penalty in penalties])
    began = perf_counter()
    fit_cca(*views, ridge=RIDGE, rank=RANK)
    between = perf_counter()
    peer.fit(views)
    work = f"A CCA fit of {BINS} bins by {FLOWS:,} flows a view, one run"
    yield Row(work, "cca-zoo's ridge CCA", between - began, perf_counter() - between, 0.1)
