"""One parsed and validated version of a document, with its selected run."""

from dataclasses import dataclass

from dejarun import Node, Problem, Project, Workflow
from dejarun.editing import Draft, PreviewCache, RunSelection, Span
from dejarun_lsp.client.protocol import Json
from dejarun_lsp.positions import Point, TextBuffer


@dataclass(frozen=True)
class Snapshot:
    uri: str
    version: int | None
    text: TextBuffer
    project: Project
    draft: Draft
    previews: PreviewCache | None
    """None while the workflow has no recorded run."""

    @property
    def workflow(self) -> Workflow:
        return self.draft.workflow

    @property
    def run_selection(self) -> RunSelection | None:
        return self.previews.run_selection if self.previews else None

    def to_offset(self, point: Point) -> int:
        start = self.workflow.source.line_starts[point.line]
        return max(0, start + point.column - self._get_bom_length(point.line))

    def to_position(self, offset: int) -> Json:
        return self._convert_position(*self.workflow.source.get_position(offset))

    def to_range(self, span: Span) -> Json:
        return {"start": self.to_position(span.start), "end": self.to_position(span.end)}

    def get_problem_range(self, problem: Problem) -> Json:
        start = self._convert_position(problem.line, problem.column)
        return {"start": start, "end": self._convert_position(problem.end_line, problem.end_column)}

    def get_range_before(self, point: Point, length: int) -> Json:
        """Return the range of the `length` characters before `point`."""
        line, column = point
        start, end = (
            self.text.to_client_column(line, index) for index in (max(0, column - length), column)
        )
        return {
            "start": {"line": line, "character": start},
            "end": {"line": line, "character": end},
        }

    def build_workspace_edit(self, edits: list[tuple[Span, str]]) -> Json:
        text_edits = [{"range": self.to_range(span), "newText": text} for span, text in edits]
        return {"changes": {self.uri: text_edits}}

    def find_node_on_path(self, path: tuple[str, ...]) -> tuple[Node | None, tuple[str, ...]]:
        """Return the innermost node on the key `path`, and the remainder of `path`."""
        node = None
        while len(path) > 1 and path[0] in ("nodes", "tools"):
            node, path = self.workflow.by_id.get(path[1]), path[2:]
            if node is None:
                return None, ("nodes", "", *path)
        if node and node.model_node and path[:1] == ("config",):
            return node.model_node, path  # it has the expressions and their recorded input
        return node, path

    def _convert_position(self, line: int, column: int) -> Json:
        """Convert the core's one-based `line` and `column` to an LSP position."""
        character = self.text.to_client_column(
            line - 1, column - 1 + self._get_bom_length(line - 1)
        )
        return {"line": line - 1, "character": character}

    def _get_bom_length(self, line: int) -> int:
        """Return 1 if `line` starts with a byte order mark, which only the client counts."""
        return line == 0 and self.text.source.startswith("\ufeff")
