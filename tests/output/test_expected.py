import numpy as np
import pandas as pd
import pytest
from scenes import at, during, network, total

import tmanom
from tmanom.output import expected as writer

RATES = ["observed_bps", "expected_bps", "lower_bps", "upper_bps"]


def written(source, folder, **options):
    tmanom.detect(source, expected=folder / "expected.parquet", **options)
    return pd.read_parquet(folder / "expected.parquet")


def coverage(cells):
    cells = cells.dropna()
    return cells["observed_bps"].between(cells["lower_bps"], cells["upper_bps"]).mean()


@pytest.mark.parametrize("method", ["cca", "pca"])
def test_the_band_holds_99_percent_of_real_traffic(shared, tmp_path, method):
    span = {"since": "2004-03-08", "until": "2004-03-11"}
    cells = written(shared / "data/abilene-2004.parquet", tmp_path, method=method, **span)
    assert len(cells) == 3 * 288 * 144 and 0.984 < coverage(cells) < 0.995


def test_a_burst_lies_outside_the_band_and_does_not_widen_it_for_long(tmp_path):
    frame = network()
    calm = written(frame, tmp_path)
    frame.loc[during(frame, at(8, 14), "1h"), "A->B"] += 0.3 * total(frame)
    burst = written(frame, tmp_path)
    assert 0.984 < coverage(calm) < 0.995
    assert (
        burst.dropna()[["lower_bps", "expected_bps", "upper_bps"]].diff(axis=1) < 0
    ).sum().sum() == 0
    calm, burst = (
        each.query("origin == 'A' and destination == 'B'").set_index("timestamp")
        for each in (calm, burst)
    )
    assert coverage(burst[at(8, 14) : at(8, 14.75)]) == 0
    assert (burst["upper_bps"] / calm["upper_bps"])[at(9) :].max() < 1.5


def test_later_bins_and_the_size_of_blocks_change_no_row(tmp_path, monkeypatch):
    whole = written(network(), tmp_path, since=at(6))
    monkeypatch.setattr(writer, "_BLOCK_CELLS", 1000)
    part = written(network(), tmp_path, since=at(6), until=at(8, 14))
    assert part["timestamp"].iloc[-1] == at(8, 13.75)
    pd.testing.assert_frame_equal(part, whole[: len(part)], rtol=1e-3)


def test_csv_has_the_same_rows_with_unknowns_empty_and_names_as_text(cli, tmp_path):
    frame = network().rename(columns=lambda name: name.replace("A", '=A,"'))
    frame.loc[at(9, 3), "B->C"] = np.nan
    frame.drop(at(9, 5)).to_parquet(source := tmp_path / "traffic.parquet")
    cli("detect", source, "--since", at(9).isoformat(), "--expected", tmp_path / "out.CSV")
    text, table = pd.read_csv(tmp_path / "out.CSV"), written(source, tmp_path, since=at(9))
    assert list(text) == list(table) == ["timestamp", "origin", "destination", *RATES]
    assert len(text) == 95 * 36 and text["observed_bps"].isna().sum() == 1
    assert (text["origin"][0], table["origin"][0]) == ("'=A,\"", '=A,"')
    assert (pd.to_datetime(text["timestamp"]) == table["timestamp"]).all()
    np.testing.assert_allclose(text[RATES], table[RATES], rtol=1e-6)


def test_a_failed_run_leaves_no_file(tmp_path):
    with pytest.raises(tmanom.InputError):
        written(network(), tmp_path, since=at(30))
    with pytest.raises(tmanom.UsageError, match="later than --since"):
        written(network(), tmp_path, since=at(8), until=at(8))
    assert not list(tmp_path.iterdir())
