import re
import runpy
import shlex
from pathlib import Path

import pytest
from typer.main import get_command

import tmanom
from tmanom.cli.app import build_app
from tmanom.cli.help import USUAL_FLAGS
from tmanom.events.rules.file import read_rules

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "data/README.md", *sorted(ROOT.glob("docs/**/*.md"))]
COMMANDS = get_command(build_app()).commands


def test_the_command_reference_is_current():
    writer = runpy.run_path(str(ROOT / "docs/write_commands.py"))
    assert writer["PAGE"].read_text("utf-8") == writer["page"](), "run: make docs"


def test_the_public_names_exist_and_are_listed():
    page = (ROOT / "docs/reference/python.md").read_text("utf-8")
    for name in tmanom.__all__:
        assert getattr(tmanom, name).__name__ == name and re.search(rf"`{name}\b", page)


def test_the_python_examples_run(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    examples = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/reference/python.md").read_text(), re.S
    )
    exec("".join(examples), {})
    printed = capsys.readouterr().out
    assert "rose to" in printed
    *_, passing, correlation, share = (line.split()[0] for line in printed.splitlines())
    assert int(passing) > 0 and float(correlation) > 0.5 and float(share) > 0.8


def commands_in(text):
    """The arguments of each line that runs tmanom."""
    pattern = rf"(?m)^ *(?:sudo -u tmanom )?tmanom ((?:{'|'.join(COMMANDS)}) .*)"
    lines = re.findall(pattern, text.replace("\\\n", " "))
    return [shlex.split(re.split(" [>&]", line)[0], comments=True) for line in lines]


def test_every_command_in_the_docs_and_in_help_is_well_formed():
    texts = [page.read_text("utf-8") for page in PAGES]
    texts += [command.help for command in COMMANDS.values()]
    shown = [words for text in texts for words in commands_in(text)]
    assert len(shown) > 80
    for name, *arguments in shown:
        # A --config is read while the arguments are parsed, and the recipes' own tests give one.
        if "--config" in arguments:
            arguments[arguments.index("--config")] = "--state"
        COMMANDS[name].make_context(name, arguments)


@pytest.mark.slow
@pytest.mark.parametrize("page", ["guide/try-it.md", "guide/tune-it.md", "reference/links.md"])
def test_the_examples_that_need_no_traffic_of_your_own_run(page, cli, tmp_path, monkeypatch):
    (tmp_path / "data").symlink_to(ROOT / "data")
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"(?s)```sh\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"))
    runs = [cli(*words) for block in blocks for words in commands_in(block)]
    assert {run.status for run in runs} == {0}
    assert "rose to" in "".join(run.out for run in runs) or "Paging recall" in runs[0].out


@pytest.mark.parametrize("page", ["guide/tune-it.md", "reference/detect.md"])
def test_the_examples_of_rules_are_read(page, tmp_path):
    blocks = re.findall(r"(?s)```toml\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"))
    assert blocks
    for block in blocks:
        (path := tmp_path / "rules.toml").write_text(block)
        assert len(read_rules(path, None).rules) == block.count("[[rule]]")


@pytest.mark.parametrize("name", COMMANDS)
def test_help_fits_a_screen_and_the_rest_is_one_step_away(name, cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    lines = cli(name, "--help").out.splitlines()
    assert len(lines) <= 42 and max(map(len, lines)) <= 80
    whole = cli(name, "--help-all" if name in USUAL_FLAGS else "--help").out
    assert all(f"  {flag.opts[0]}" in whole for flag in COMMANDS[name].flags())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings
            ]
