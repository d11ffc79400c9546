import pandas as pd
import pytest
from collected import bytes_of, read, write

from tmanom.errors import InputError

NAMES = {
    "time_column": "First",
    "end_column": "Last",
    "origin_column": "In",
    "destination_column": "Out",
    "bytes_column": "Octets",
}
CLEAN = [
    "First,Last,In,Out,Octets",
    "2026-01-13 00:04:00,2026-01-13 00:06:00,A,B,3000",
    "2026-01-13 00:07:00,2026-01-13 00:07:00,A,C,50",
]
EXPECTED = {"A->B": [1500, 1500], "A->C": [0, 50]}
SAVED = {
    "clean": CLEAN,
    "semicolons": [line.replace(",", ";").replace("3000", "3.000,0") for line in CLEAN],
    "title and total": ["Flows of January", "", *CLEAN, ",,,,", "Total,,,,3050"],
    "case and spaces": [CLEAN[0].upper().replace(",", ", "), CLEAN[1], CLEAN[2].replace("A", " a")],
    "dates": [line.replace("2026-01-13", "13/01/2026") for line in CLEAN],
    "offsets": [line.replace(" 00:", "T01:").replace(":00,", ":00+01:00,") for line in CLEAN],
    "grouped": [line.replace("3000", '"3,000.0"') for line in CLEAN],
    "byte-order mark": ["\ufeff" + CLEAN[0] + "\r", CLEAN[1] + "\r", CLEAN[2] + "\r"],
    "mixed line ends": [CLEAN[0], CLEAN[1] + "\r", CLEAN[2]],
    "a total far down": [*CLEAN, *[CLEAN[2].replace("50", "0")] * 60, "Total,,,,3050"],
    "a note on two lines": [CLEAN[0] + ",Note", CLEAN[1] + ',"one', 'two"', CLEAN[2] + ","],
    "a row of units": [CLEAN[0], ",,,,bytes", *CLEAN[1:]],
    "joined": [*CLEAN[:2], CLEAN[0], CLEAN[2]],
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_as_people_save_it(tmp_path, form):
    traffic = read(write(tmp_path / "flows.csv", *SAVED[form]), **NAMES)
    assert (traffic.start, bytes_of(traffic)) == (pd.Timestamp("2026-01-13T00:00Z"), EXPECTED)


def test_an_ambiguous_date_names_the_flag(tmp_path):
    lines = [line.replace("2026-01-13", "01/02/2026") for line in CLEAN]
    with pytest.raises(InputError, match="--date-order"):
        read(write(tmp_path / "flows.csv", *lines), **NAMES)


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_parquet_with_times_of_its_own(tmp_path, zone):
    table = pd.read_csv(write(tmp_path / "flows.csv", *CLEAN), parse_dates=["First", "Last"])
    for name in ("First", "Last"):
        table[name] = table[name].dt.tz_localize(zone).dt.as_unit("ns")
    table.to_parquet(tmp_path / "flows.parquet")
    traffic = read(tmp_path / "flows.parquet", **NAMES, timezone="UTC" if zone else "Asia/Tokyo")
    assert (traffic.start, bytes_of(traffic)) == (pd.Timestamp("2026-01-12T15:00Z"), EXPECTED)


@pytest.mark.parametrize("kind", ["csv", "json", "parquet"])
def test_names_and_values_stay_text(tmp_path, kind):
    odd = 'it\'s "x"); $1 --'
    table = pd.DataFrame(
        {"time": 1_767_225_600, odd: [odd, "other"], "destination": "B", "size'": [5, 6]}
    )
    path = tmp_path / "flows[1]'?.x"
    if kind == "json":
        table.to_json(path, orient="records", lines=True)
    else:
        getattr(table, f"to_{kind}")(path, index=False)
    write(tmp_path / "flows1'a.x", "a file that the name would match as a pattern")
    traffic = read(path, origin_column=odd, bytes_column="size'", where=[f"{odd}={odd}"])
    assert bytes_of(traffic) == {f"{odd}->B": [5]}


def test_where_keeps_any_wanted_value_and_drops_the_unwanted(tmp_path):
    path = write(tmp_path / "flows.csv", *CLEAN)
    assert bytes_of(read(path, **NAMES, where=["out=B", "out=c"])) == EXPECTED
    assert bytes_of(read(path, **NAMES, where=["out != B"])) == {"A->C": [50]}


def test_a_wrong_column_lists_the_right_ones(tmp_path):
    with pytest.raises(InputError, match=r"--origin-column: .* no column 'From'.* First, Last"):
        read(write(tmp_path / "flows.csv", *CLEAN), **NAMES | {"origin_column": "From"})


@pytest.mark.parametrize(("heading", "hour"), [("first_utc", 0), ("First (UTC-2)", 2)])
def test_an_offset_in_the_heading_comes_before_the_flag(tmp_path, heading, hour):
    path = write(tmp_path / "flows.csv", CLEAN[0].replace("First", heading), *CLEAN[1:])
    traffic = read(path, **NAMES | {"time_column": heading}, timezone="Asia/Tokyo")
    assert (traffic.start.hour, bytes_of(traffic)) == (hour, EXPECTED)


def test_a_size_in_another_unit_is_not_taken_for_bytes(tmp_path, caplog):
    path = write(tmp_path / "flows.csv", CLEAN[0].replace("Octets", "Size (MB)"), *CLEAN[1:])
    with pytest.raises(InputError, match="is not in bytes"):
        read(path, **NAMES | {"bytes_column": "Size (MB)"})
    with pytest.raises(InputError, match="bare bytes"):
        read(write(path, CLEAN[0], ",,,,kB", *CLEAN[1:]), **NAMES)
    read(write(path, *CLEAN), **NAMES, unit="kB")
    assert "--unit is not used" in caplog.text


def test_a_sampling_rate_written_as_a_ratio(tmp_path):
    path = write(tmp_path / "flows.csv", CLEAN[0] + ",Rate", CLEAN[2] + ",1:100")
    assert bytes_of(read(path, **NAMES, sampling_column="rate")) == {"A->C": [5000]}


def test_flags_for_records_are_not_silently_lost_on_a_table(tmp_path, caplog):
    path = write(tmp_path / "long.csv", "time,src,dst,bytes,way", "2026-01-13,A,B,5,out")
    read(path, step="5min", where=["way=in"])
    assert "--where is not used" in caplog.text
