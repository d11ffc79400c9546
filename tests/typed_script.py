"""A user's script, which `make lint` checks and nothing runs. Strict mypy needs each `ignore`."""

from datetime import timedelta
from typing import Any, assert_type

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import tmanom

frame = tmanom.read("traffic.csv", unit="Mb/s", step=timedelta(minutes=5))
found = tmanom.detect(frame, method="pca", components=4, packets=frame, exclude=["2026-03-14/1d"])
assert_type(found.events[0], tmanom.Event)
tmanom.sweep_pcs(frame, components=[2, 4], method=["pca", "cca"], full=True)
tmanom.evaluate(frame, rounds=2)
tmanom.classify(frame, method="mvda", detector="pca", min_size="2%")

tmanom.detect(frame, compnents=4)  # type: ignore[call-arg]
tmanom.detect(frame, components="4")  # type: ignore[arg-type]
tmanom.detect(frame, method="svm")  # type: ignore[arg-type]
tmanom.read(frame, method="pca")  # type: ignore[call-arg]
tmanom.PCA(components=4)  # type: ignore[call-arg]

pca = tmanom.PCA(4).fit(frame)
assert_type(pca.transform(frame), pd.DataFrame)
assert_type(pca.transform(np.ones((2, 2))), NDArray[Any])
assert_type(pca.q(frame), "pd.Series[float]")
second = tmanom.SecondView("day").fit_transform(frame)
assert_type(tmanom.CCA(2).fit_transform(frame, second), tuple[pd.DataFrame, pd.DataFrame])
tmanom.MvDA([range(2), [2, 3]], ridge=0.1).fit(frame, ["night", "day"]).predict(frame)
