import ast
import importlib
from pathlib import Path

import pytest

import dejarun

FRONT_ENDS = ["dejarun_cli", "dejarun_lsp", "dejarun_dap", "dejarun_bot", "dejarun_server"]


def iter_syntax_nodes(package):
    for file in Path(importlib.import_module(package).__path__[0]).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            yield file, node


def test_every_name_in_all_is_importable():
    assert [name for name in dejarun.__all__ if not hasattr(dejarun, name)] == []


@pytest.mark.parametrize("package", FRONT_ENDS)
def test_a_front_end_uses_no_internal_attribute_of_the_project(package):
    uses = [
        f"{file}:{node.lineno}"
        for file, node in iter_syntax_nodes(package)
        if isinstance(node, ast.Attribute) and node.attr in ("services", "supervisor")
    ]
    assert uses == []
