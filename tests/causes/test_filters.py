"""Filters and rules, judged by the programs that they are written for."""

import json
import os
import re
import shlex
import subprocess
from dataclasses import replace

import pandas as pd
import pytest
from collected import write
from services import HOST, free_port, program, running

from tmanom.causes.filters import flowspec_rules, nfdump_filter
from tmanom.causes.wording import description
from tmanom.errors import InputError
from tmanom.events.contributor import Contributor
from tmanom.events.event import Event
from tmanom.events.location import NETWORK

SIZES = {"min_packet_bytes": 400, "max_packet_bytes": 999}
MATCHES = [
    {"proto": "udp", "src_port": 123, "dst_addr": "203.0.113.7", **SIZES},
    {"proto": "tcp", "tcp_flags": "AS", "dst_addr": "2001:db8:5::/48", "dst_port": 443},
    {"proto": 50, "src_addr": "198.51.100.0/24", "src_as": 4200000000},
    {"proto": "gre", "dst_addr": "2001:db8::7", "exporter": "192.0.2.1", "in_if": 3},
]


def rules(speaker, *matches, direction="up"):
    time, figures = pd.Timestamp(0), dict.fromkeys(("share", "before", "during", "usual_share"), 1)
    event = Event(id="", start=time, end=time, peak_time=time, kind="", location=NETWORK, where="")
    contributors = tuple(
        Contributor(
            match=match, description=description(match), filter="", usual_bps=2e6, **figures
        )
        for match in matches
    )
    text = flowspec_rules(replace(event, direction=direction, contributors=contributors), speaker)
    return text, [line for line in text.splitlines() if line and not line.startswith("#")]


@pytest.mark.parametrize("match", MATCHES)
def test_nfdump_accepts_the_filter(match):
    subprocess.run([program("nfdump"), "-Z", nfdump_filter(match)], check=True)


def test_names_from_the_records_stay_out_of_filters_and_commands():
    match = {"dst_addr": "203.0.113.7", "exporter": "a' or any\nreboot", "in_if": "$(reboot)"}
    assert nfdump_filter(match) == "dst ip 203.0.113.7"
    text, [command] = rules("gobgp", match)
    assert "reboot" not in command
    assert "Flowspec has no in_if" in text


def test_what_would_harm_everyone_gets_no_rule():
    assert rules("exabgp", {"proto": "udp", "src_port": 123})[1] == []
    with pytest.raises(InputError, match="no rise"):
        rules("exabgp", MATCHES[0], direction="down")


def test_gobgp_takes_the_rules_as_meant(tmp_path):
    settings = ["[global.config]", "as = 64496", 'router-id = "192.0.2.1"', "port = -1"]
    write(tmp_path / "gobgpd.toml", *settings)
    port = free_port()

    def gobgp(*arguments):
        command = [program("gobgp"), "-u", HOST, "-p", str(port), *arguments]
        return subprocess.run(command, capture_output=True, text=True)

    arguments = ["-f", "gobgpd.toml", f"--api-hosts={HOST}:{port}", "--pprof-disable"]
    with running("gobgpd", arguments, tmp_path, lambda: "64496" in gobgp("global").stdout):
        for line in rules("gobgp", *MATCHES)[1]:
            run = gobgp(*shlex.split(line)[1:])
            assert run.returncode == 0, run.stdout + run.stderr
        tables = (gobgp("-j", "global", "rib", "-a", f"ipv{n}-flowspec").stdout for n in (4, 6))
        held = {rule for table in tables for rule in json.loads(table)}
    assert held == {
        "[destination: 203.0.113.7/32][protocol: ==udp][source-port: ==123]"
        "[packet-length: >=400&<=999]",
        "[destination: 2001:db8:5::/48/0][protocol: ==tcp][destination-port: ==443]"
        "[tcp-flags: A&S&!U&!P&!R&!F]",
        "[source: 198.51.100.0/24][protocol: ==50]",
        "[destination: 2001:db8::7/128/0][protocol: ==gre]",
    }


def test_exabgp_accepts_the_rules(tmp_path):
    def is_valid(lines):
        routes = " ".join(line.removeprefix("announce flow ") for line in lines)
        peer = f"router-id 192.0.2.1; local-address {HOST}; local-as 64496; peer-as 64496; passive;"
        text = re.sub("([;{}]) ", "\\1\n", f"neighbor {HOST} {{ {peer} flow {{ {routes} }} }}")
        command = [program("exabgp"), "--validate", write(tmp_path / "exabgp.conf", text)]
        settings = os.environ | {"exabgp_api_cli": "false"}
        return (
            subprocess.run(command, capture_output=True, timeout=60, env=settings).returncode == 0
        )

    _, lines = rules("exabgp", *MATCHES)
    assert len(lines) == len(MATCHES)
    assert is_valid(lines)
    assert not is_valid([line.replace("&syn", "&sin") for line in lines])
