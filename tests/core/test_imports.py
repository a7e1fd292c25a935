"""The core's structure: no import cycle, documented layers, and no node type named in it."""

import ast
import graphlib
import re
import tomllib

import grimp

from dejarun.nodes import list_node_type_names
from tests.support.tools import REPOSITORY


def test_no_modules_import_each_other():
    graph = grimp.build_graph("dejarun", cache_dir=None)  # includes TYPE_CHECKING imports
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}

    order = list(graphlib.TopologicalSorter(imports).static_order())  # raises CycleError

    assert order.index("dejarun.engine.runner") < order.index("dejarun.project")


def test_the_documented_layers_are_those_of_the_contract():
    settings = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())
    [contract] = [c for c in settings["tool"]["importlinter"]["contracts"] if c.get("exhaustive")]
    page = (REPOSITORY / "docs" / "architecture.md").read_text()

    documented = {name: int(n) for n, name in re.findall(r"^\| (\d+) \| `(\w+)", page, re.M)}

    assert documented == {
        name: number
        for number, layer in enumerate(reversed(contract["layers"]), 1)
        for name in layer.split(" | ")
    }


def test_the_core_compares_no_node_type_with_a_name():
    type_names = set(list_node_type_names())
    locations = [
        f"{file.name}:{comparison.lineno}"
        for file in (REPOSITORY / "core").rglob("*.py")
        for comparison in ast.walk(ast.parse(file.read_text()))
        if isinstance(comparison, ast.Compare)
        and getattr(comparison.left, "attr", None) == "type"
        and any(isinstance(n, ast.Constant) and n.value in type_names for n in ast.walk(comparison))
    ]

    assert locations == []
