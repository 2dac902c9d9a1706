"""Imports point down this list, never up, and no modules import each other."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

PACKAGE = Path(__file__).resolve().parents[1] / "fastfair"
LAYERS = [
    {"__main__"},
    {"cli"},
    {"experiments"},
    {"saving"},
    {"methods", "condensation"},
    {"training"},
    {"report"},
    {"metrics"},
    {"datasets"},
    {"nn"},
    {"ops"},
    {"reference"},
    {"similarity", "groups"},
    {"_runtime"},
]
MODULES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
    if path != PACKAGE / "__init__.py"
}


def imported(module):
    for node in ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "fastfair":
            for alias in node.names:
                whole = f"{node.module}.{alias.name}".removeprefix("fastfair.")
                yield from [name for name in (whole, whole.rpartition(".")[0]) if name in MODULES][:1]


def depth(module):
    return next(place for place, layer in enumerate(LAYERS) if module.split(".")[0] in layer)


@pytest.mark.parametrize("module", sorted(MODULES))
def test_imports_point_down(module):
    others = [name for name in imported(module) if name.split(".")[0] != module.split(".")[0]]
    assert not [name for name in others if depth(name) <= depth(module)]


def test_there_is_no_cycle():
    order = TopologicalSorter({module: set(imported(module)) - {module} for module in MODULES}).static_order()
    assert set(order) == MODULES.keys()
