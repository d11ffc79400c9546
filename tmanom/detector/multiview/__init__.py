"""The multi-view detector, in the order of docs/reference/methods.md.

series, habits      What is watched, on one log scale, and what each flow does by the clock
views, subspace     Step 1: the CCA of two views
common_move         Step 2: what the series share is taken out
spans               Step 3: each series' level, noise and residual
terms, signatures   Step 4: the residuals as evidence; the same for link loads
statistic           Step 5: Q and its limit

`run` takes bins through the steps in blocks and on threads, `scores` answers for their results,
and `method` fits and scores.
"""
