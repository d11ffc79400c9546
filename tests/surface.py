"""What a release offers to programs and shows in its docs, as lists of facts.

To record one, in its environment: python tests/surface.py ITS_DOCS > tests/stored/surface.json
"""

import dataclasses
import inspect
import io
import json
import logging
import os
import re
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, get_args, get_origin
from unittest.mock import patch

import services
import typer.main

import tmanom
from tmanom.cli.app import build_app
from tmanom.cli.main import main
from tmanom.events.event import FAULT_KINDS, TRAFFIC_KINDS

COMMANDS = typer.main.get_command(build_app()).commands
NAMES = sorted({each.name for command in COMMANDS.values() for each in command.params})
JSON_TYPES = {
    bool: "bool",
    int: "number",
    float: "number",
    str: "text",
    list: "list",
    dict: "object",
}


def run(*arguments):
    """The exit status and the standard output."""
    with (
        patch.object(sys, "argv", ["tmanom", *map(str, arguments)]),
        patch.object(logging.getLogger("tmanom"), "handlers", []),
        redirect_stdout(io.StringIO()) as out,
        redirect_stderr(io.StringIO()),
    ):
        try:
            main()
        except SystemExit as stop:
            return stop.code or 0, out.getvalue()


def choices(kind):
    if get_origin(kind) is Literal:
        return list(get_args(kind))
    return [choice for each in get_args(kind) for choice in choices(each)]


def flag_facts(param, kinds):
    for flag in param.opts:
        yield flag
        yield f"{flag} is a switch" if getattr(param, "is_flag", False) else f"{flag} takes a value"
        if param.multiple:
            yield f"{flag} repeats"
        if not param.required:
            yield f"{flag} is optional"
        if param.default is not None:
            yield f"{flag} defaults to {param.default}"
        elif stated := re.search(r"Default: (\d+),", getattr(param, "help", None) or ""):
            yield f"{flag} defaults to {stated[1]}"  # and to another number beside some flag
        yield from (f"{flag} {choice}" for choice in choices(kinds.get(param.name)))


def toml_keys():
    for name in [*NAMES, "format"]:
        Path("probe.toml").write_text(f"{name.replace('_', '-')} = [[]]")
        try:
            COMMANDS["monitor"].make_context("monitor", ["--config", "probe.toml"])
        except tmanom.UsageError as error:
            if "there is no setting" not in str(error):
                yield name


def function_facts(function):
    parameters = inspect.signature(function).parameters
    for place, (name, each) in enumerate(parameters.items()):
        if each.kind is not each.VAR_KEYWORD:
            yield name
        if each.kind is each.POSITIONAL_OR_KEYWORD:
            yield f"{name} comes at {place}"
        if each.default not in (each.empty, None):
            yield f"{name} defaults to {each.default!r}"
    for name in NAMES if "source" in parameters else ():
        try:
            function("absent.csv", **{name: None})
        except tmanom.InputError:  # it took the keyword, and went on to look for the file
            yield name
        except (tmanom.UsageError, TypeError):
            pass


def class_facts(kind):
    if dataclasses.is_dataclass(kind):
        yield from (each.name for each in dataclasses.fields(kind))
    yield from (name for name in vars(kind) if name[0] != "_")
    yield from (f"{name} comes at {at}" for at, name in enumerate(getattr(kind, "_fields", ())))
    yield from (f"{base.__name__} is a base" for base in kind.__mro__[1:])


def keys(value, path=""):
    """Each path into a JSON value, bare and with the type of what stands there."""
    if isinstance(value, list):
        for each in value:
            yield from keys(each, path)
    for key, each in value.items() if isinstance(value, dict) else ():
        yield f"{path}.{key}"
        # Which ends a trigger's place has depends on the detector. `location` shows their types.
        if each is not None and not path.endswith("trigger.place"):
            yield f"{path}.{key}: {JSON_TYPES[type(each)]}"
        yield from keys(each, f"{path}.{key}")


def json_of(*arguments):
    return json.loads(run(*arguments, "--format", "json")[1])


def columns(names):
    """Programs may read a table by position, so new columns go last."""
    listed = names.splitlines()[0].split(",") if isinstance(names, str) else list(names)
    return [*listed, *(f"{name} comes at {place}" for place, name in enumerate(listed))]


def commands(source):
    yield "inspect json", keys(json_of("inspect", source))
    yield "detect json", keys(json_of("detect", source, "--scores", "scores.csv"))
    yield "detect csv", columns(run("detect", source, "--format", "csv")[1])
    yield "detect scores", columns(Path("scores.csv").read_text())
    yield "Detection.scores", columns(tmanom.detect(source, method="pca").scores)
    run("convert", source, "-o", "table.csv")
    yield "convert csv", columns(Path("table.csv").read_text())
    run(
        "synth", "-o", "synth.csv", "--nodes", 3, "--days", 4, "--step", "1h", "--truth", "true.csv"
    )
    yield "synth csv", columns(Path("synth.csv").read_text())
    yield "synth truth", columns(Path("true.csv").read_text())
    failures = {
        "no file": ["absent.csv"],
        "bad value": [source, "--refit", "x"],
        "bad flag": ["-z"],
    }
    yield "exit status", (f"{name}: {run('detect', *each)[0]}" for name, each in failures.items())


def studies(source):
    flags = {
        "sweep-pcs": ["--components", "1,2"],
        "evaluate": ["--rounds", 1, "--method", "pca", "--refit", "never", "--sizes", "10%-30%"],
    }
    for name, given in flags.items():
        record = json_of(name, source, *given, *["--full"] * (name == "sweep-pcs"))
        yield f"{name} json", keys(record)
        # --format csv prints one of these tables, with its keys as the columns.
        for section, rows in record.items():
            if isinstance(rows, list) and rows:
                yield f"{name} {section}", columns(rows[0])
        yield f"{name} csv", columns(run(name, source, *given, "--format", "csv")[1])
    trained = json_of("classify", source, "--detector", "pca", "--save", "model.json")
    # Which labels there are depends on the traffic.
    labels = "|".join(trained["labels"])
    yield "classify json", (re.sub(rf"\.({labels})\b", ".LABEL", each) for each in keys(trained))
    applied = run("classify", source, "--model", "model.json", "--format", "csv")
    yield "classify csv", columns(applied[1])


def monitor(source, times):
    posts = {}

    def receive(request):
        posts[request.path] = json.loads(request.body)
        return 200, "ok"

    def tick(state, *flags):
        run("monitor", source, "--state", state, "--now", times[-6].isoformat())
        return run("monitor", source, "--state", state, "--now", end, *flags)[1]

    end = (times[-1] + 2 * times.freq).isoformat()
    with services.serving(receive) as url:
        with patch.dict(os.environ, TMANOM_WEBHOOK_URL=f"{url}/json"):
            notices = tick(
                "state", "--format", "json", "--textfile", "m.prom", "--alertmanager", url
            )
        Path("hook").write_text(f"{url}/chat")
        table = tick(
            "other", "--format", "csv", "--webhook-file", "hook", "--webhook-format", "slack"
        )
    yield "notice", keys(json.loads(notices))
    yield "notice csv", columns(table)
    yield "webhook json", keys(posts["/json"])
    yield "webhook chat", keys(posts["/chat"])
    [alert, *_] = posts["/api/v2/alerts"]
    fixed = (f"{name}={alert['labels'][name]}" for name in ("alertname", "job", "category"))
    yield "alert", [*keys(alert), *fixed]
    metrics = Path("m.prom").read_text()
    yield "metrics", re.findall(r"^\w+|\w+(?==\")|(?<=# TYPE ).*", metrics, re.MULTILINE)
    state = ("monitor", "--state", "state", "--now", end)
    yield "status", keys(json_of(*state, "--status"))
    yield "past events", keys(json_of(*state, "--events"))
    yield "past events csv", columns(run(*state, "--events", "--format", "csv")[1])
    status, line = run(*state, "--status", "--nagios")
    yield "nagios", [f"{status}: {line.split(' - ')[0]}", *re.findall(r"\w+=", line.split("|")[1])]


def parts():
    for command in build_app().registered_commands:
        params, kinds = COMMANDS[command.name].params, command.callback.__annotations__
        yield f"tmanom {command.name}", (f for each in params for f in flag_facts(each, kinds))
    for name in tmanom.__all__:
        value = getattr(tmanom, name)
        yield f"tmanom.{name}", (class_facts if inspect.isclass(value) else function_facts)(value)
    yield "settings", toml_keys()
    yield "kinds", (*TRAFFIC_KINDS, *FAULT_KINDS)
    frame = tmanom.synth(nodes=4, days=8, step="1h", incidents=0)[0]
    frame.iloc[-2:, 1] *= 1000
    frame.iloc[:, 2] = 0
    frame.drop(frame.index[30:33]).to_parquet(source := "traffic.parquet")
    yield from commands(source)
    yield from studies(source)
    yield from monitor(source, frame.index)


def surface(folder):
    with chdir(folder):
        return {name: sorted(set(facts)) for name, facts in parts()}


def documented(facts, words):
    """Those whose subject, the last name of their first word, stands in the docs."""
    subjects = (re.findall(r"[\w-]+", fact.split()[0])[-1] for fact in facts)
    return [fact for fact, subject in zip(facts, subjects, strict=True) if subject in words]


if __name__ == "__main__":
    pages = [page for page in Path(sys.argv[1]).rglob("*.md") if page.name != "architecture.md"]
    code = re.findall(r"(?s)```.*?```|`.*?`", "".join(page.read_text() for page in pages))
    words = set(re.findall(r"[\w-]+", " ".join(code)))
    with TemporaryDirectory() as scratch:
        found = surface(scratch)
    # Any attribute is within reach of Python, so only the docs say which are offered.
    classes = [f"tmanom.{name}" for name in tmanom.__all__ if name[0].isupper()]
    found |= {name: documented(found[name], words) for name in classes}
    lines = (f" {json.dumps(name)}: {json.dumps(facts)}" for name, facts in found.items())
    print("{\n" + ",\n".join(lines) + "\n}")
