"""Which files a workflow may read and write."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path, PurePath

import msgspec

from dejarun.config.settings import SETTINGS_FILE
from dejarun.nodes import Json, NodeError, StepContext

_PRIVATE_NAMES = frozenset({".dejarun", ".git", ".env", SETTINGS_FILE})
_THROUGH_LAST_PARENT_SEGMENT = re.compile(r"(?:.*/)?\.\.(?=/|\Z)", re.S)


class FileSettings(msgspec.Struct, forbid_unknown_fields=True):
    """The `[files]` table."""

    allow: list[str] = []
    """Files and directories outside the project that nodes may also use."""


def resolve_allowed_path(raw_path: str, step: StepContext, key: str = "path") -> Path:
    """Resolve `raw_path` from the workflow's directory, following symbolic links.

    Raises NodeError for the config `key` if nodes may not access the result.
    """
    settings = step.services.settings
    if not raw_path or "\0" in raw_path:
        raise _build_path_error(f"`{key}` is not the name of a file.", key)
    path = _resolve_real_path(step.definition.directory, raw_path)
    allowed = [
        _resolve_real_path(settings.root, entry)
        for entry in settings.parse_section("files", FileSettings).allow
    ]
    allowed_root = next(
        (entry for entry in [*allowed, settings.root] if path.is_relative_to(entry)), None
    )
    if allowed_root is None:
        raise _build_path_error(
            f"`{raw_path}` is outside the project. "
            f"To use it, list its directory in {SETTINGS_FILE}: "
            '`[files]`, `allow = ["..."]`.',
            key,
        )
    # The written name counts too, since `.env` can be a symbolic link.
    names = (
        [*path.relative_to(allowed_root).parts, PurePath(raw_path).name]
        if path != allowed_root
        else []
    )
    history = settings.history_file
    is_history = path.parent == history.parent and path.name.partition("-")[0] == history.name
    if any(map(_is_private, names)) or is_history or path == history:
        raise _build_path_error(
            f"`{raw_path}` holds the project's settings, secrets or history.", key
        )
    _check_parent_segments(raw_path, step, key)
    return path


def resolve_writable_path(raw_path: str, step: StepContext) -> Path:
    """Resolve `raw_path` as `resolve_allowed_path` does, and also reject source files."""
    path, root = resolve_allowed_path(raw_path, step), step.services.settings.root
    file_type = step.definition.classify_source_file(path, PurePath(raw_path).name, "path")
    if path.is_relative_to(sys.prefix) and Path(sys.prefix).is_relative_to(root):
        file_type = "a part of the Python environment"
    if file_type:
        message = (
            f"`{raw_path}` is {file_type}, which a node cannot create or change. Use another name."
        )
        raise _build_path_error(message, "path")
    return path


def get_display_path(path: Path, step: StepContext) -> str:
    root = step.services.settings.root
    return str(path.relative_to(root) if path.is_relative_to(root) else path)


def create_file_error(action: str, name: str, error: OSError, key: str = "path") -> NodeError:
    reason = error.strerror or type(error).__name__
    message = f"`{name}` cannot be {action}: {reason[0].lower()}{reason[1:]}."
    return NodeError(message, kind="file", summary=f"a file cannot be {action}", field=(key,))


def _resolve_real_path(start: Path, raw_path: str) -> Path:
    return Path(os.path.realpath(start / os.path.expanduser(raw_path)))  # noqa: PTH111


def _is_private(name: str) -> bool:
    return name.casefold() in _PRIVATE_NAMES or name.casefold().startswith(".env.")


def _check_parent_segments(raw_path: str, step: StepContext, key: str) -> None:
    """Raise NodeError if item data could have supplied a `..` segment of `raw_path`.

    `..` is allowed only in a prefix that comes from the workflow file or a leading variable.
    """
    match = _THROUGH_LAST_PARENT_SEGMENT.match(raw_path)
    if not match or not step.definition.is_expression(key):
        return
    prefix, template = match[0], step.definition.config[key].removeprefix("=")
    literal = template.partition("{{")[0] if "{{" in template else ""
    if literal.strip():
        is_trusted = literal.startswith(prefix)
    else:
        code, variables = step.definition.get_first_expression(key)
        next_literal = template.partition("}}")[2].partition("{{")[0]
        values = _collect_strings(list(variables.values()))
        is_trusted = any(quote + prefix in code for quote in "'\"`") or any(
            (value + next_literal).startswith(prefix) for value in values
        )
    if not is_trusted:
        directory = f"`{literal.rpartition('/')[0]}`" if "/" in literal else "its directory"
        raise _build_path_error(
            f"`{raw_path}` leaves {directory}. In `{key}`, only the workflow file or a leading "
            "variable can give `..`.",
            key,
        )


def _collect_strings(value: Json) -> list[str]:
    if isinstance(value, dict | list):
        members = value.values() if isinstance(value, dict) else value
        return [text for member in members for text in _collect_strings(member)]
    return [value] if isinstance(value, str) else []


def _build_path_error(message: str, key: str) -> NodeError:
    summary = "the path is not allowed"
    return NodeError(message, kind="path", summary=summary, field=(key,), retryable=False)
