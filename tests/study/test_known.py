import math

import pandas as pd
import pytest

from tmanom.errors import InputError
from tmanom.ingest.options import ReadOptions
from tmanom.output.records import csv_text
from tmanom.study.incidents import TRUTH_COLUMNS
from tmanom.study.known import read_incidents
from tmanom.study.synth import synthesize
from tmanom.traffic.matrix import Flow

TRAFFIC, PLANTED = synthesize(nodes=5, days=4, step=pd.Timedelta("15min"), incidents=6)
START = pd.Timestamp("2026-01-14 23:30", tz="UTC")


@pytest.fixture
def read(tmp_path):
    def run(text, **options):
        (tmp_path / "list.csv").write_text(text, encoding="utf-8")
        return read_incidents(tmp_path / "list.csv", ReadOptions(**options), TRAFFIC)

    return run


def test_the_truth_file_reads_back(read):
    truth = [each.record() for each in PLANTED]
    assert [each.record() for each in read(csv_text(TRUTH_COLUMNS, truth))] == truth


@pytest.mark.parametrize(
    ("text", "minutes"),
    [
        ("start\n2026-01-14 23:30\n", 60),
        ("2026-01-14 23:30\n", 60),
        ("Our outages\n\nStart\n14.01.2026 23:30\n", 60),
        ("2026-01-14 23:30,2026-01-15 00:15\n", 45),
        ("2026-01-14 23:30,fibre cut\n", 60),
        ("Tickets\n\nNote;Start Time (UTC);END\ncut;14/01/2026 23:30;15/01/2026 00:15\n;;\n", 45),
        ("start,end\n2026-01-14T23:30Z,\n", 60),
        ("start,end\n2026-01-14 23:30,00:15\n", 45),
        ("Date,From,To\n14 Jan 2026,23:30,23:50\n", 20),
        ("Start date,Start time,End date,End time\n2026-01-14,23:30,2026-01-16,23:40\n", 2890),
        ("when\tduration\n2026-01-15T00:30+01:00\t2h\n", 120),
    ],
)
def test_lists_as_people_type_them(read, text, minutes):
    [incident] = read(text)
    assert (incident.start, incident.end) == (START, START + pd.Timedelta(minutes=minutes))
    assert (incident.kind, incident.flows) == ("", ())
    assert math.isnan(incident.size_bps)


def test_local_times_sizes_and_node_spellings(read, caplog):
    text = "start,type,flows,size_bps\n2026-01-15 00:30,DDoS,POP01 -> pop02; x->y,1.5 Gb/s\n"
    [incident] = read(text, timezone="Europe/Paris")
    assert (incident.start, incident.kind, incident.size_bps) == (START, "ddos", 1.5e9)
    assert incident.flows == (Flow("pop01", "pop02"),)
    assert "x->y" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("start,end\n", "lists no incident"),
        ("start,end\n2026-01-14 23:30,2026-01-14 22:00\n", "line 2: it ends before"),
        ("start,kind\n2026-01-14 23:30,a\nsoon,b\n", "line 3: 'soon'"),
        ("start\n01/02/2026 10:00\n", "--date-order"),
        ("start\n2026-01-14\n2026-01-15\n", "no time of day"),
        ("start,duration\n2026-01-14 23:30,45\n", "line 2: '45' is not a duration"),
        ("opened at,shut at\n2026-01-14 23:30,2026-01-14 23:45\n", "named start"),
    ],
)
def test_unclear_lists_are_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)
