"""Values that traffic cannot have."""

from collections.abc import Callable

import numpy as np

from tmanom.arrays import Floats
from tmanom.ingest.rejects import refuse


def without_impossible(
    values: Floats, limit: float, source: str, describe: Callable[..., str]
) -> Floats:
    """`values`, with NaN for those below 0 or above `limit`. `describe` takes a cell's index."""
    if not values.size or not (
        np.fmin.reduce(values, axis=None) < 0 or np.fmax.reduce(values, axis=None) > limit
    ):
        return values
    bad = (values < 0) | (values > limit)
    first = np.unravel_index(bad.argmax(), bad.shape)
    value = values[first]
    fault = "negative" if value < 0 else "infinite" if np.isinf(value) else "too large"
    refuse(
        source,
        f"{source}: {describe(*first)} is {value:g}, and traffic cannot be {fault}. "
        "Correct the cell, or leave it empty to mark it as missing.",
        int(bad.sum()),
    )
    return np.where(bad, np.nan, values)
