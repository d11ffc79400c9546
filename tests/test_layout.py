"""What `lint-imports` and ruff cannot check of the source."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import tmanom

ROOT = Path(tmanom.__file__).parent
MODULES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts): ast.parse(
        path.read_text("utf-8")
    )
    for path in ROOT.rglob("*.py")
}


def imported_by(tree):
    """Also inside functions and under TYPE_CHECKING, which hide a circle and do not break it."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_no_modules_import_each_other_in_a_circle():
    imports = {name: {*imported_by(tree)} & MODULES.keys() for name, tree in MODULES.items()}
    assert "tmanom.events.event" in imports["tmanom.engine"]
    TopologicalSorter(imports).prepare()


def test_no_variable_is_called_each():
    named = {
        f"{name}:{node.lineno}"
        for name, tree in MODULES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Name) and node.id == "each"
    }
    assert not named, "Name it for what it holds."
