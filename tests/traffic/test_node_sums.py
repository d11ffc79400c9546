from itertools import product

import numpy as np
import pytest

from tmanom.traffic.matrix import Flow
from tmanom.traffic.nodes import NodeGroups


@pytest.mark.parametrize("left_out", [(), ("AA", "BB", "DD"), ("AB", "BB", "DB"), ("DA",)])
def test_sums_by_node_are_those_of_the_incidence_matrix(left_out):
    flows = [Flow(*ends) for ends in product("ABD", repeat=2) if "".join(ends) not in left_out]
    groups, cells = NodeGroups(flows, "ABCD"), np.random.default_rng(0).random((2, 3, len(flows)))
    for side, ends in enumerate((groups.origins, groups.destinations)):
        incidence = np.array([[flow[side] == node for node in "ABCD"] for flow in flows])
        sums = ends.reduce(np.add, cells)
        np.testing.assert_allclose(sums, cells @ incidence)
        np.testing.assert_allclose(np.split(groups.sum(cells), 2, axis=-1)[side], sums)
        np.testing.assert_allclose(ends.of_flows(sums), sums @ incidence.T)
