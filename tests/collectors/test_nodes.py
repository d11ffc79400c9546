import ipaddress
import random
from collections import Counter

import pytest
from collected import bytes_of, pmacct, read, write

from tmanom.errors import InputError
from tmanom.ingest.context import Context
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.records.node_map import UNMAPPED, NodeMap

CLEAN = ["192.0.2.1,PAR", "2001:db8::/32,LON", "AS64500,LON", "edge-1,PAR"]
SAVED = {
    "clean": CLEAN,
    "header": ["address,node", *CLEAN],
    "title": ["Our routers", "", "Address;Site", *(line.replace(",", ";") for line in CLEAN)],
    "spaces": ["# routers, sites", *(line.replace(",", "   ") + " # note" for line in CLEAN)],
    "other order": ["Node,Key", *(",".join(line.split(",")[::-1]) for line in CLEAN)],
    "notes": [f"{line},a note" for line in CLEAN],
    "inventory": ["address,hostname,site", *(line.replace(",", ",r1,") for line in CLEAN)],
    "margin": [f",{line}" for line in CLEAN],
}


@pytest.mark.parametrize("form", SAVED)
def test_a_map_as_people_save_it(tmp_path, form):
    node_of = NodeMap(
        Context(ReadOptions(node_map=write(tmp_path / "nodes", *SAVED[form])))
    ).node_of
    keys = ["::ffff:192.0.2.1", "2001:DB8:0::7", "64500", "EDGE-1", "lon", "192.0.2.2", "edge-2"]
    assert list(map(node_of, keys)) == ["PAR", "LON", "LON", "PAR", "LON", UNMAPPED, UNMAPPED]


def test_the_longest_prefix_wins_as_ipaddress_has_it(tmp_path):
    rng = random.Random(3)

    def address():
        return ipaddress.ip_address(rng.choice([10 << 24, 0x20010DB8 << 96]) + rng.getrandbits(12))

    networks = {ipaddress.ip_network("::/0")}
    for host in (address() for _ in range(80)):
        networks.add(ipaddress.ip_network(host).supernet(rng.randrange(9)))
    nodes = write(tmp_path / "nodes", *(f"{each},in {each}" for each in networks))
    hosts, expected = [address() for _ in range(2000)], Counter()
    for host in hosts:
        holders = sorted((each for each in networks if host in each), key=lambda n: n.prefixlen)
        expected[f"{UNMAPPED}->" + (f"in {holders[-1]}" if holders else UNMAPPED)] += 1
    flows = pmacct(tmp_path / "flows", *(("A", host, 1, 0, 0, 1) for host in hosts))
    assert bytes_of(read(flows, node_map=nodes)) == {flow: [n] for flow, n in expected.items()}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("192.0.2.1,LON", "line 5: 192.0.2.1 is both PAR and LON"),
        ("192.0.2.300,LON", "not an address"),
        ("192.0.2.0/33,LON", "not an address"),
        ("192.0.2.7,", "then its node"),
        ("192.0.2.7,a->b", "->"),
    ],
)
def test_a_bad_line_is_refused(tmp_path, line, message):
    with pytest.raises(InputError, match=message):
        NodeMap(Context(ReadOptions(node_map=write(tmp_path / "nodes", *CLEAN, line))))


def test_unmapped_traffic_is_kept_and_reported(tmp_path, caplog):
    hops = {"2001:db8::1": 50, "2001:db8::2": 25, "10.9.9.9": 20, "0.0.0.0": 5}
    path = pmacct(tmp_path / "flows", *(("192.0.2.1", hop, 1, 0, 0, hops[hop]) for hop in hops))
    traffic = read(path, node_map=write(tmp_path / "nodes", *CLEAN))
    assert bytes_of(traffic) == {"PAR->LON": [75], "PAR->unmapped": [25]}
    assert "25% of the traffic could not be mapped" in caplog.text
    assert "to 10.9.9.9, to 0.0.0.0" in caplog.text
