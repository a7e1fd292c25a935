import re
import tomllib
from pathlib import Path

import pytest

from dejarun.nodes import NodeError, require_extra

ROOT = Path(__file__).parents[2]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
EXTRAS = PYPROJECT["project"]["optional-dependencies"]


def test_a_missing_module_names_the_install_command():
    with pytest.raises(NodeError) as caught, require_extra("google"):
        import module_that_is_not_installed  # noqa: F401
    assert "`module_that_is_not_installed`" in caught.value.message
    assert "pip install 'dejarun[google]'" in caught.value.message
    assert not caught.value.retryable


def test_all_includes_every_extra():
    included = {
        requirement.removeprefix("dejarun[").removesuffix("]") for requirement in EXTRAS["all"]
    }
    assert included == EXTRAS.keys() - {"all", "dev"}


def test_every_required_extra_is_declared():
    required = {
        extra
        for package in PYPROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
        for file in (ROOT / package).rglob("*.py")
        for extra in re.findall(r'require_extra\("(.+?)"\)', file.read_text())
    }
    assert required <= EXTRAS.keys()
