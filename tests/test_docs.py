import re
import runpy
from pathlib import Path

import pytest

import tmanom

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "data/README.md", *sorted(ROOT.glob("docs/**/*.md"))]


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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
