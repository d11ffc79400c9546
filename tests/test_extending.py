"""The parts that docs/architecture.md shows, added to a copy of the package as it says."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from scenes import network

import tmanom

PAGE = Path(__file__).parents[1] / "docs/architecture.md"
# In each registry, the text after which an entry goes.
OPENINGS = {
    "views/registry.py": "Registry(\n    {\n",
    "detector/methods.py": "Registry(\n    {\n",
    "ingest/formats.py": "READERS = [\n",
    "output/sinks/options.py": '"""Sinks."""\n',
}
PROGRAM = """
import contextlib, json, sys
from tmanom.cli.main import main
for sys.argv[1:] in json.loads(sys.argv[1]):
    with contextlib.suppress(SystemExit):
        main()
"""


def add_parts(package):
    for code in re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.S):
        new = Path(code.splitlines()[0].removeprefix("# "))
        name, entry = re.search(r"# In (\S+\.py):[\s#]+(.*)", code).groups()
        (package / new).write_text(code)
        before, opening, after = (package / name).read_text().partition(OPENINGS[name])
        (package / name).write_text(f"{before}{opening}    {entry}\n{after}")


def test_a_view_a_method_a_reader_and_a_sink_take_a_file_and_an_entry_each(tmp_path):
    add_parts(shutil.copytree(Path(tmanom.__file__).parent, tmp_path / "tmanom"))
    frame = network(nodes=3, days=4, step="30min")
    frame.iloc[-2:, 1] *= 1000
    frame.to_feather(tmp_path / "traffic.arrow")
    (tmp_path / "settings.toml").write_text('state = "state"\nlog = "notices.log"')
    given = ["traffic.arrow", "--method", "ridge-cca", "--views", "yesterday"]
    tick = ["monitor", *given, "--config", "settings.toml", "--now"]
    runs = [
        ["detect", *given, "--format", "json"],
        *([*tick, str(now)] for now in (frame.index[-6], frame.index[-1] + 2 * frame.index.freq)),
        ["monitor", "--help-all"],
    ]
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, json.dumps(runs)],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path), "COLUMNS": "200"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert "error" not in done.stderr
    found, end = json.JSONDecoder().raw_decode(done.stdout)
    assert (found["method"], found["views"]) == ("ridge-cca", ["yesterday"])
    assert f"opened {found['events'][-1]['id']}" in (tmp_path / "notices.log").read_text()
    assert all(name in done.stdout[end:] for name in ("ridge-cca", "yesterday", "--log"))
