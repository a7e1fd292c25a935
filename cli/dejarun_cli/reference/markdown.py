"""Markdown tables."""

from collections.abc import Iterable, Sequence


def render_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [_render_row(header), "|---" * len(header) + "|", *map(_render_row, rows)]
    return "\n".join(lines)


def _render_row(cells: Sequence[str]) -> str:
    escaped_cells = (" ".join(cell.split()).replace("|", r"\|") for cell in cells)
    return f"| {' | '.join(escaped_cells)} |"
