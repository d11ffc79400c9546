"""NumPy values in the records that msgspec stores."""

from typing import Any, Literal

import msgspec
import numpy as np

# The type, the shape and the cells. No other type is read back, so no object is ever built.
Array = tuple[Literal["<f4", "<f8", "<i4", "<i8", "|b1"], tuple[int, ...], bytes]


def to_record(value: object) -> object:
    """An `Array`, or a plain number for a scalar."""
    if isinstance(value, np.ndarray):
        cells = value.astype(value.dtype.newbyteorder("<"), copy=False)
        return cells.dtype.str, cells.shape, cells.tobytes()
    if isinstance(value, np.generic):
        return value.item()
    raise NotImplementedError(f"a {type(value).__name__} cannot be stored")


def array_of(record: object) -> np.ndarray[Any, Any]:
    """Read-only. In a `dec_hook`, msgspec turns the ValueError of a damaged one into its own."""
    dtype, shape, cells = msgspec.convert(record, Array)
    return np.frombuffer(cells, dtype).reshape(shape)
