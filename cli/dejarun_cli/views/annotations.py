"""Print problems as GitHub Actions annotations, which appear beside the lines of a diff."""

from __future__ import annotations

import os

from dejarun import Problem, Project
from dejarun_cli.terminal import print_line

_MESSAGE_ESCAPES = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_PROPERTY_ESCAPES = _MESSAGE_ESCAPES | str.maketrans({":": "%3A", ",": "%2C"})


def print_annotation(project: Project, problem: Problem) -> None:
    # GitHub expects a path relative to the repository root, which may be above the project.
    repository_root = os.environ.get("GITHUB_WORKSPACE") or os.curdir
    properties = {
        "file": os.path.relpath(project.root / problem.file, os.path.realpath(repository_root)),
        "line": problem.line,
        "col": problem.column,
        "title": f"dejarun {problem.code}",
    }
    property_text = ",".join(
        f"{key}={str(v).translate(_PROPERTY_ESCAPES)}" for key, v in properties.items()
    )
    print_line(
        f"::{problem.severity} {property_text}::{problem.message.translate(_MESSAGE_ESCAPES)}"
    )
