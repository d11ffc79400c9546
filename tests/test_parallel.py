import os
import sys
from functools import partial
from unittest.mock import patch

import numpy as np
import pytest

from tmanom.arrays import by_rows, pick
from tmanom.errors import InputError
from tmanom.parallel import in_processes


@pytest.fixture(autouse=True)
def three_cores():
    with patch("os.sched_getaffinity", lambda _: {0, 1, 2}, create=True):
        yield


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_jobs_run_in_forks_unless_their_matrix_is_large():
    jobs = [lambda place=place: (place, os.getpid()) for place in range(5)]
    places, processes = zip(*in_processes(jobs, 100), strict=True)
    assert places == (0, 1, 2, 3, 4)
    assert os.getpid() not in processes
    assert {process for _, process in in_processes(jobs, 10**8)} == {os.getpid()}


def test_a_job_that_fails_raises_its_own_error():
    def fail():
        raise InputError("too little")

    with pytest.raises(InputError, match="too little"):
        list(in_processes([int, fail], 100))


def test_blocks_of_rows_give_what_the_whole_does():
    cells = np.random.default_rng(0).random((700, 1001), np.float32)
    assert np.array_equal(by_rows(partial(np.sum, axis=1), cells), cells.sum(axis=1))
    picked = pick(cells, np.array([5, -1, 0]), 7)
    assert np.array_equal(picked, np.column_stack([cells[:, 5], np.full(700, 7), cells[:, 0]]))
