from functools import partial
from unittest.mock import patch

import numpy as np
import pytest

from tmanom.arrays import by_rows, pick


@pytest.fixture(autouse=True)
def three_cores():
    with patch("os.sched_getaffinity", lambda _: {0, 1, 2}, create=True):
        yield


def test_blocks_of_rows_give_what_the_whole_does():
    cells = np.random.default_rng(0).random((700, 1001), np.float32)
    assert np.array_equal(by_rows(partial(np.sum, axis=1), cells), cells.sum(axis=1))
    picked = pick(cells, np.array([5, -1, 0]), 7)
    assert np.array_equal(picked, np.column_stack([cells[:, 5], np.full(700, 7), cells[:, 0]]))
