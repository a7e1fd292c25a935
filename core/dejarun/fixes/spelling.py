"""Derives a rewrite for a node that has never succeeded, from the keys of its failed item.

Without a baseline, the only accepted evidence is a key that differs in case or separators.
"""

from __future__ import annotations

from dejarun.analysis.field_names import format_field_name
from dejarun.common.items import Json, KeyPath
from dejarun.fixes.candidates import Rewrite, normalize_keys
from dejarun.replay import ReplayedStep


async def list_spelling_fixes(
    step: ReplayedStep, item_index: int | None
) -> list[tuple[Rewrite, ...]]:
    """Return one candidate that corrects each misspelled path of `$json`, or no candidate."""
    items = (await step.load_input())[item_index or 0 :][:1]
    rewrites = {
        rewrite: None
        for item in items
        for expression in step.node.compiled_config.all_expressions
        for reference in expression.code.references.paths
        if reference.root == "$json" and (rewrite := _correct_path(item.json, reference.field_path))
    }
    return [tuple(rewrites)] if rewrites else []


def _correct_path(value: Json, path: KeyPath) -> Rewrite | None:
    for depth, key in enumerate(path):
        if not isinstance(value, dict):
            break
        if key not in value:
            matches = [name for name in value if normalize_keys((name,)) == normalize_keys((key,))]
            if len(matches) != 1:
                break
            old_path, new_path = path[: depth + 1], (*path[:depth], matches[0])
            old_name, new_name = format_field_name(old_path), format_field_name(new_path)
            return Rewrite(
                old_path, "{new}", f"read `{new_name}` instead of `{old_name}`", new_path
            )
        value = value[key]
    return None
