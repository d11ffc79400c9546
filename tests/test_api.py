import inspect
import json
import runpy
from datetime import timedelta
from pathlib import Path

import pandas as pd
import pytest
from scenes import at, network
from typer.main import get_command

import tmanom
from tmanom.cli.app import build_app


@pytest.mark.slow
def test_functions_give_what_their_commands_print(cli, tmp_path):
    frame, _ = tmanom.synth(nodes=4, days=8, step="30min")
    frame.to_parquet(path := tmp_path / "traffic.parquet")
    jobs = {
        ("detect", "--history", "3d"): tmanom.detect(frame, history=timedelta(days=3)),
        ("sweep-pcs", "--components", "1,3"): tmanom.sweep_pcs(frame, components=[1, 3]),
        ("evaluate", "--rounds", "1"): tmanom.evaluate(frame, rounds=1),
        ("classify", "--method", "mvda"): tmanom.classify(frame, method="mvda"),
    }
    for (command, *flags), result in jobs.items():
        assert json.loads(cli(command, path, *flags, "--format", "json").out) == result.record()


def test_planted_incidents_are_listed_and_found():
    frame, truth = tmanom.synth(nodes=6, days=14, step="15min", incidents=6)
    flags = tmanom.detect(frame).scores["flag"]
    assert len(truth) == 6
    assert sum(flags[row.start : row.end].any() for row in truth.itertuples()) >= 5


def test_a_frame_is_read_like_a_file_and_left_as_it_was():
    frame = network(days=2)
    given = (frame / 1e6).tz_convert("Asia/Tokyo").tz_localize(None)
    before = given.copy()
    table = tmanom.read(given, unit="Mb/s", timezone="Asia/Tokyo")
    assert table.index[0] == at(0) and table.to_numpy() == pytest.approx(frame.to_numpy())
    pd.testing.assert_frame_equal(given, before)


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"compnents": 3}, "Did you mean components"), ({"components": "3"}, "whole number")],
)
def test_a_wrong_keyword_is_named(options, cause):
    with pytest.raises(tmanom.UsageError, match=cause):
        tmanom.detect(network(), **options)


def test_a_series_is_refused_with_the_fix():
    with pytest.raises(tmanom.UsageError, match="in a DataFrame"):
        tmanom.detect(network()["A->B"])


def test_the_typed_keywords_are_current():
    writer = runpy.run_path(str(Path(__file__).parents[1] / "docs/write_keywords.py"))
    assert writer["MODULE"].read_text("utf-8") == writer["module"](), "run: make docs"


@pytest.mark.parametrize(
    "name", ["detect", "sweep-pcs", "evaluate", "classify", "convert", "synth"]
)
def test_each_flag_is_a_keyword_but_those_that_choose_an_output(name):
    function = getattr(tmanom, {"convert": "read"}.get(name, name.replace("-", "_")))
    flags = {each.name for each in get_command(build_app()).commands[name].params}
    flags -= {"help_all"}
    flags -= {"sources", "output", "output_format", "section", "report", "scores", "truth"}
    # `detect` applies a model, and `synth` writes these other files.
    flags -= {"classify": {"model"}, "synth": {"link_loads", "topology", "records"}}.get(
        name, set()
    )
    assert inspect.signature(function).parameters.keys() - {"source"} == flags
