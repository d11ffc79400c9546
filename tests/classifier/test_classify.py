import json
import os
from dataclasses import replace
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from labelled import filled_in, operated_network
from scenes import at, during, flows_to, network, total

from tmanom.classifier.features import VIEWS
from tmanom.classifier.job import train_classifier
from tmanom.classifier.label_file import match_labels, read_labels
from tmanom.classifier.model import Classifier, train
from tmanom.classifier.triage import Labeller
from tmanom.classifier.validation import cross_validate
from tmanom.detector.options import DetectOptions
from tmanom.errors import InputError
from tmanom.ingest.options import ReadOptions
from tmanom.output.events import events_csv
from tmanom.pipeline import detect_events, load
from tmanom.subspace.mvda import fit_mvda

UTC = ZoneInfo("UTC")
METHODS = pytest.mark.parametrize("method", ["lda", "mvda"])


def loaded(frame):
    return load([frame], ReadOptions(), DetectOptions())[:2]


class Operated:
    def __init__(self, folder):
        frame, self.truth = operated_network()
        self.traffic, self.labels, self.model = (
            folder / name for name in ("traffic.parquet", "events.csv", "model.json")
        )
        frame.to_parquet(self.traffic)
        self.loaded = loaded(frame)
        self.events = detect_events(*self.loaded).events
        self.table = filled_in(events_csv(self.events), self.truth)
        self.table.to_csv(self.labels, index=False)
        labels = read_labels(self.labels, ReadOptions())
        self.trained = {
            method: train_classifier(*self.loaded, method=method, labels=labels)
            for method in ("lda", "mvda")
        }
        self.trained["lda"].classifier.save(self.model)


@pytest.fixture(scope="module")
def operated(tmp_path_factory):
    return Operated(tmp_path_factory.mktemp("operated"))


@pytest.fixture(scope="module")
def later():
    """Events of another fortnight, in which one flow has gone and a router has come."""
    frame = network(days=14).drop(columns="F->E")
    frame["G->A"] = frame["A->C"] / 3
    rise = 0.06 * total(frame)
    changes = {
        "backup": (at(3, 2), flows_to(frame, "B"), rise),
        "flood": (at(6, 15), flows_to(frame, "D"), rise),
        "flood on the backup host": (at(9, 14), flows_to(frame, "B"), rise),
        "spike": (at(11, 2), ["E->C"], 6 * rise),
    }
    for start, flows, size in changes.values():
        frame.loc[during(frame, start, "1h"), flows] += size
    events = {event.start: event for event in detect_events(*loaded(frame)).events}
    return {name: events[start] for name, (start, *_) in changes.items()}


@METHODS
def test_place_and_hour_part_what_the_kind_cannot(operated, method):
    checked = operated.trained[method].validation
    assert checked.labels == ["backup", "ddos", "maintenance"]
    assert checked.accuracy(checked.predicted) >= 0.85 > checked.accuracy(checked.by_rule)


@METHODS
def test_new_events_of_a_changed_network(operated, later, method):
    labeller = Labeller(operated.trained[method].classifier)
    named = {name: labeller.label(event) for name, event in later.items()}
    assert (named["backup"].label, named["flood"].label) == ("backup", "ddos")
    assert named["backup"].confidence > 0.8
    assert named["flood on the backup host"].label != "backup"
    assert (named["spike"].label, named["spike"].confidence) == ("unknown", None)


def test_an_open_event_may_yet_grow_but_not_shrink(operated, later):
    labeller, backup = Labeller(operated.trained["lda"].classifier), later["backup"]

    def label(length, ongoing):
        end = backup.start + pd.Timedelta(length)
        return labeller.label(replace(backup, end=end, ongoing=ongoing)).label

    assert label("5min", ongoing=True) == "backup"
    assert label("5min", ongoing=False) == label("12h", ongoing=True) == "unknown"
    fault = replace(backup, trace=None)
    assert labeller.label(fault) is fault


def random_examples(count):
    rng = np.random.default_rng(0)
    classes = np.arange(count) % 3
    data = rng.normal(size=(count, 8)) + rng.normal(size=(3, 8))[classes]
    names = [f"{view}.{letter}" for view in VIEWS for letter in "ab"]
    return data, classes, [dict(zip(names, row, strict=True)) for row in data]


def test_the_stored_map_is_mvda(tmp_path):
    data, classes, examples = random_examples(24)
    train(examples, list(map(str, classes)), "mvda", UTC).save(tmp_path / "model.json")
    stored, views = Classifier.load(tmp_path / "model.json"), np.split(data, 4, axis=1)
    places = (data - stored.mean) @ stored.weights
    mvda = fit_mvda(views, classes, ridge=0.1 + 0.3 * 8 / 24)
    np.testing.assert_allclose(
        np.square(places[:, None] - stored.centres).sum(axis=2),
        mvda.classifier.distances(mvda.project(views).mean(axis=0)),
    )


def test_validation_holds_out_whole_spans_of_time(later):
    """A label that only one span has can never be named there."""
    events = [replace(later["backup"], start=at(day)) for day in range(20)][::-1]
    labels = ["brief"] * 4 + ["one", "other"] * 8
    examples = [{f"{view}.a": float(len(label)) ** 2 for view in VIEWS} for label in labels]
    examples = [
        each | {"time.b": float(label == "brief")}
        for each, label in zip(examples, labels, strict=True)
    ]
    confusion = cross_validate(events, examples, labels, "lda", UTC).confusion()
    assert (confusion["brief"]["brief"], confusion["one"]["one"]) == (0, 8)


def as_local(table):
    times = {
        name: pd.to_datetime(table[name]).dt.tz_convert("Europe/Paris") for name in ("start", "end")
    }
    return table.assign(
        **{name: each.dt.strftime("%d.%m.%Y %H:%M") for name, each in times.items()}
    )


@pytest.mark.parametrize(
    "saved",
    [
        lambda table: "Our events\n\n" + table.rename(columns=str.upper).to_csv(sep=";"),
        lambda table: table.assign(start="###").to_csv(index=False),
        lambda table: table.assign(label=table["label"].str.upper() + " ").to_csv(index=False),
        lambda table: table.assign(id="stale")[::-1].to_csv(index=False),
        lambda table: as_local(table)[["start", "label"]].to_csv(index=False, sep="\t"),
    ],
)
def test_labels_as_a_spreadsheet_saves_them(operated, tmp_path, saved):
    (path := tmp_path / "events.csv").write_text(saved(operated.table), encoding="utf-8-sig")
    file = read_labels(path, ReadOptions(timezone="Europe/Paris"))
    matched, lost = match_labels(file, operated.events)
    assert {event.start: label.lower() for event, label in matched.items()} == operated.truth
    assert lost == []


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("id,start\nx,2026-01-05 09:00\n", "needs a column named label"),
        ("id,label\nx,\ny,Unknown\n", "label column is empty"),
        ("id,label,Label\nx,a,b\n", "several label columns"),
        ("start,label\nsoon,ddos\n", "line 2: 'soon' is not a date"),
        ("start,label\n2026-01-05 09:00,a\n2026-01-05 09:30,b\n", "lines 2 and 3"),
        ("start,label\n2026-01-05 09:00,a\n", "two labels with two events each, and has 1 of 'a'"),
        ("id,label\n" + "".join(f"x,note {n}\n" for n in range(60)), "the limit is 50"),
    ],
)
def test_labels_that_cannot_be_used(operated, tmp_path, text, problem):
    (path := tmp_path / "events.csv").write_text(text)
    with pytest.raises(InputError, match=problem):
        train_classifier(*operated.loaded, labels=read_labels(path, ReadOptions()))


def test_rows_that_match_nothing_are_reported(cli, operated, tmp_path):
    strays = pd.DataFrame(
        {"start": ["2025-01-01T00:00Z", "2026-01-05T09:00Z"], "where": ["", "to Z"], "label": "x"}
    )
    pd.concat([strays, operated.table]).to_csv(path := tmp_path / "events.csv", index=False)
    run = cli("classify", operated.traffic, "--labels", path, "--format", "json")
    assert json.loads(run.out)["training"]["unmatched_lines"] == [2, 3]
    assert "2 of 16 labelled rows match no traffic event: line 2, 3." in run.err


def test_train_save_apply_and_mute(cli, operated, tmp_path):
    model, page = tmp_path / "model.json", tmp_path / "page.html"
    run = cli("classify", operated.traffic, "--labels", operated.labels, "--save", model)
    assert "Accuracy on 14 labelled events" in run.out
    assert "3 maintenance" in run.out
    applied = cli("classify", operated.traffic, "--model", model, "--format", "csv").out
    assert applied == events_csv(operated.trained["lda"].events)

    muting = "--model", model, "--mute", "Backup", "--report", page, "--format", "json"
    run = cli("detect", operated.traffic, *muting)
    labels = [event["label"] for event in json.loads(run.out)["events"]]
    assert (labels.count("backup"), labels.count("ddos")) == (0, 5)
    assert f"Left out 5 of {len(labels) + 5} events as muted (backup: 5)." in run.err
    assert "left out: 5." in page.read_text(encoding="utf-8")


@pytest.mark.parametrize(("method", "detector"), [("lda", "pca"), ("mvda", "cca")])
@pytest.mark.slow
def test_without_labels_it_learns_injected_kinds(cli, tmp_path, method, detector):
    network(days=14, seed=3).to_parquet(path := tmp_path / "traffic.parquet")
    flags = "--method", method, "--detector", detector, "--save", tmp_path / "model.json"
    result = json.loads(cli("classify", path, *flags, "--format", "json").out)
    assert (result["method"], len(result["labels"])) == (method, 6)
    assert 50 < result["training"]["examples"] <= result["training"]["injected"]
    assert result["training"]["accuracy"] >= {"cca": 0.85, "pca": 0.5}[detector]
    features = Classifier.load(tmp_path / "model.json").features
    assert not [name for name in features if "@" in name or "clock" in name]


def test_flags_that_make_no_sense(cli, operated):
    traffic, model, labels = operated.traffic, operated.model, operated.labels
    for arguments, problem in [
        (("detect", traffic, "--mute", "backup"), "--mute needs --model"),
        (("detect", traffic, "--model", model, "--mute", "x"), "backup, ddos, maintenance"),
        (("classify", traffic, "--model", model, "--labels", labels), "name it with --save"),
        (("classify", traffic, "--labels", labels, "--save", labels), "also an input"),
    ]:
        run = cli(*arguments)
        assert run.status == 2
        assert problem in run.err


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"version": 2}, "it has version 2"),
        ({"format": "other"}, "not a model"),
        ({"labels": ["one"]}, "damaged"),
        ({"weights": 3}, "damaged"),
        ({"timezone": "Nowhere"}, "damaged"),
    ],
)
def test_models_that_cannot_be_used(operated, tmp_path, change, problem):
    stored = json.loads(operated.model.read_text()) | change
    (path := tmp_path / "model.json").write_text(json.dumps(stored))
    with pytest.raises(InputError, match=problem):
        Classifier.load(path)


def test_files_that_are_no_model(operated, tmp_path):
    for path in (operated.traffic, operated.labels, os.devnull, tmp_path, tmp_path / "absent"):
        with pytest.raises(InputError, match=r"--save|--model"):
            Classifier.load(tmp_path / path)
