"""What `detect` is timed beside: PCA as one would write it in a notebook.

python benchmarks/plain_pca.py TRAFFIC.parquet
"""

import sys

import pandas as pd
from sklearn.decomposition import PCA

COMPONENTS, FLAGGED_SHARE = 4, 0.001

if __name__ == "__main__":
    rates = pd.read_parquet(sys.argv[1])
    rates.index = rates.pop("timestamp")
    rates = rates.astype("float64").fillna(0.0)
    pca = PCA(COMPONENTS)
    normal = pca.inverse_transform(pca.fit_transform(rates))
    errors = rates.sub(normal).pow(2).sum(axis="columns")
    print(errors.nlargest(max(1, round(FLAGGED_SHARE * len(errors)))).sort_index())
