"""Imports point down this list, never up."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).resolve().parents[1] / "fastfair"
LAYERS = [
    {"cli"},
    {"experiments", "saving"},
    {"methods", "condensation"},
    {"training"},
    {"report"},
    {"metrics"},
    {"datasets"},
    {"nn"},
    {"ops", "reference"},
    {"similarity"},
]


def depth(name):
    """Modules with a leading underscore are below all the layers."""
    return len(LAYERS) if name.startswith("_") else next(place for place, layer in enumerate(LAYERS) if name in layer)


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "fastfair":
            yield from node.module.split(".")[1:2] or [alias.name for alias in node.names]


@pytest.mark.parametrize(
    "part", [path for path in sorted(PACKAGE.iterdir()) if not path.name.startswith("__")], ids=lambda path: path.name
)
def test_imports_point_down(part):
    for path in [part] if part.suffix == ".py" else part.rglob("*.py"):
        assert not [name for name in imported(path) if depth(name) < depth(part.stem)], path
