"""Format steps and re-run results as JSON with comments."""

from collections.abc import Iterable
from itertools import islice, zip_longest

from dejarun import Item, Json, RerunResult
from dejarun.inspection import ChangeSummary
from dejarun_lsp.client.editor_client import Pane
from dejarun_lsp.formatting import format_json

_MAX_DISPLAYED_VALUES = 100
_HINT = "The action `Choose an item` shows any of them."


def format_pane(comments: Iterable[str], value: Json) -> str:
    lines = [f"// {line}" for comment in comments for line in comment.splitlines()]
    return "\n".join([*lines, format_json(value), ""])


def select_displayed_values(values: list[Json], preferred_indexes: Iterable[int] = ()) -> Json:
    """Return all `values`, or for a long list the `preferred_indexes` (default: the first ones)."""
    if len(values) <= _MAX_DISPLAYED_VALUES:
        return [_unwrap_item(value) for value in values]
    indexes = [index for index in preferred_indexes if index < len(values)] or range(
        _MAX_DISPLAYED_VALUES
    )
    displayed = {f"item {index}": _unwrap_item(values[index]) for index in indexes}
    return displayed | {"…": f"{len(values) - len(displayed):,} more, of {len(values):,}. {_HINT}"}


def get_index_window(index: int) -> range:
    first = max(0, index - _MAX_DISPLAYED_VALUES // 2)
    return range(first, first + _MAX_DISPLAYED_VALUES)


def build_rerun_panes(
    result: RerunResult, summary: ChangeSummary, selected_index: int | None
) -> tuple[str, Pane, Pane]:
    """Build a title and the two panes that compare the recorded step with the re-run."""
    before, after = dict(result.before), dict(result.after)
    for key in before.keys() | after.keys():
        pairs = zip_longest(before.get(key) or (), after.get(key) or ())
        differing = list(
            islice((i for i, (old, new) in enumerate(pairs) if old != new), _MAX_DISPLAYED_VALUES)
        )
        if selected_index is not None:
            differing = [selected_index, *(index for index in differing if index != selected_index)]
        for side in (before, after):
            if isinstance(side.get(key), list):
                side[key] = select_displayed_values(side[key], differing)
    if result.recorded_error:
        before = {"error": result.recorded_error.message} | {k: v for k, v in before.items() if v}
    if result.error:
        after = {"error": result.error.message}
    comments = [
        *(field.summary for field in summary.fields),
        *summary.notes,
        *result.notes,
        *(f"Warning: {warning}" for warning in result.warnings),
        *(f"Log: {line}" for line in result.logs),
    ]
    run = f"run {result.run[:8]}" if result.run else "no run"
    return (
        f"Re-run of {result.step}: {result.verdict}",
        Pane(f"{result.step} (recorded).jsonc", format_pane([f"Recorded in {run}"], before)),
        Pane(
            f"{result.step} (re-run).jsonc",
            format_pane([f"Re-run (not recorded): {result.verdict}", *comments], after),
        ),
    )


def _unwrap_item(value: Json) -> Json:
    if not isinstance(value, Item):
        return value
    return {**value.json, "$binary": value.binary} if value.binary else value.json
