"""What a release offers to programs: flags, Python names, output fields and metrics."""

import dataclasses
import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import typer.main

import tmanom
from tmanom.cli.app import build_app


def flags():
    commands = typer.main.get_command(build_app()).commands
    return {
        f"tmanom {name}": sorted(flag for each in command.params for flag in each.opts)
        for name, command in commands.items()
    }


def members(value):
    if not inspect.isclass(value):
        return list(inspect.signature(value).parameters) if callable(value) else []
    fields = (
        [each.name for each in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
    )
    return fields + sorted(name for name in vars(value) if name[0] != "_" and name not in fields)


def keys(value, path=""):
    if isinstance(value, dict):
        return {f"{path}.{key}" for key in value}.union(
            *(keys(each, f"{path}.{key}") for key, each in value.items())
        )
    return set().union(*(keys(each, path) for each in value)) if isinstance(value, list) else set()


def outputs(folder):
    def run(*arguments):
        command = [sys.executable, "-m", "tmanom", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, cwd=folder).stdout

    frame = tmanom.synth(nodes=4, days=4, step="30min", incidents=0)[0]
    frame.iloc[-2:, 1] *= 1000
    frame.to_parquet(source := Path(folder, "traffic.parquet"))
    found = {
        f"{name} json": sorted(keys(json.loads(run(name, source, "--format", "json"))))
        for name in ("inspect", "detect")
    }
    found["detect csv"] = run("detect", source, "--format", "csv").splitlines()[0].split(",")
    tick = ("monitor", source, "--state", "state", "--format", "json", "--textfile", "tmanom.prom")
    run(*tick, "--now", frame.index[-6].isoformat())
    notices = run(*tick, "--now", (frame.index[-1] + 2 * frame.index.freq).isoformat())
    found["notice"] = sorted(keys(json.loads(notices)))
    status = run("monitor", "--state", "state", "--status", "--format", "json")
    found["status"] = sorted(keys(json.loads(status)))
    metrics = Path(folder, "tmanom.prom").read_text()
    found["metrics"] = sorted(set(re.findall(r"^\w+|\w+(?==\")", metrics, re.MULTILINE)))
    return found


def surface(folder):
    names = {f"tmanom.{name}": members(getattr(tmanom, name)) for name in tmanom.__all__}
    return flags() | names | outputs(folder)
