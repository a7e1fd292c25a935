"""The Python side of a sandbox request: serves its host calls, and explains its errors."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from dejarun.common.errors import NodeError
from dejarun.common.items import Item, Json, compute_fingerprint, format_path
from dejarun.engine.lookup_prefetch import PlannedLookup, plan_lookups, project_scalars
from dejarun.engine.seeds import get_generator_key
from dejarun.engine.state import Ancestor
from dejarun.expressions.compiler import Expression
from dejarun.expressions.field_options import FieldOption
from dejarun.expressions.instrumentation import Span
from dejarun.expressions.missing_paths import (
    ABSENT,
    MissingPath,
    find_missing_path,
    get_path_value,
    get_type_name,
)
from dejarun.expressions.projection import Projection
from dejarun.expressions.references import Reference
from dejarun.nodes.binary import load_binary
from dejarun.sandbox.pool import CachedValue
from dejarun.sandbox.script_error import ScriptError

if TYPE_CHECKING:
    from dejarun.engine.state import StepState
    from dejarun.nodes.context import StepContext

_PRELOADED_GLOBALS = frozenset({"$loop", "$run", "$workflow"})
_VALID_CONTEXTS = {"$loop": "inside a loop", "$args": "in a node directly under `tools`"}
_SECONDS_PER_ITEM = 0.0002
_NO_ITEM = Item({})


class ScriptHost:
    """Serves one sandbox request for the items at `indexes`. A *row* is a position in `indexes`."""

    prefetches_lookups = True

    def __init__(
        self,
        step: StepState,
        indexes: Sequence[int],
        variables: Mapping[str, Json],
        names: Mapping[str, Json] | None = None,
    ) -> None:
        self.step = step
        self.indexes = indexes
        self.variables = variables
        self._names = names or {}
        self._errors: list[NodeError] = []
        self._fetched: dict[tuple[str | None, str], Sequence[Ancestor]] = {}

    def get_item(self, row: int) -> Item:
        return self.step.items[self.indexes[row]] if self.step.items else _NO_ITEM

    async def evaluate_in_process(self, expressions: Sequence[Expression], *arguments: Any) -> Json:
        """Return the response for the bounded `expressions`, or None if they need a worker."""
        job: dict[str, object] = {}
        for expression in expressions:
            if not expression.code.references.only_item:
                job = await self._build_scope(expressions)
                break
        runtime = self.step.run_context.services.sandbox.in_process
        response = runtime.run_request(["evaluate", job, *arguments])
        return response and response[:-1]  # bounded code writes no log

    async def _build_scope(self, expressions: Sequence[Expression]) -> dict[str, object]:
        """Return the fields of a request that hold the data that `expressions` can read."""
        fields: dict[str, object] = {
            "scope": self._collect_referenced_globals(expressions),
            "indexes": None if type(self.indexes) is range else self.indexes,
        }
        if self.prefetches_lookups and (
            lookups := plan_lookups(tuple([expression.code for expression in expressions]))
        ):
            fields["answers"] = await self._answer_lookups(lookups)
        return fields

    async def send_request(
        self, kind: str, expressions: Sequence[Expression], *arguments: Any
    ) -> Json:
        step = self.step
        job = {
            "clock": step.clock,
            "seed": get_generator_key(step.seed, step.address),
            "zone": step.frame.workflow.timezone,
            "logCapacity": step.log_capacity,
            "isShared": step.is_combined,
            **await self._build_scope(expressions),
        }
        services = step.run_context.services
        seconds = step.node.timeout or (
            services.limits.script_seconds + _SECONDS_PER_ITEM * len(step.items)
        )
        try:
            *response, logs = await services.sandbox.run_request(
                [kind, job, *arguments], self._serve_host_call, seconds, step.warn
            )
        except NodeError as error:
            if not error.field and len(expressions) == 1:
                error.field = expressions[0].path
            raise
        for line in logs:
            step.log(line)
        return response

    def build_node_error(
        self, expression: Expression, row: int, script_error: ScriptError
    ) -> NodeError:
        error = self._explain_error(expression, row, script_error)
        error.field = error.field or expression.path
        if error.offset is None:
            error.offset = expression.code.offset + (
                script_error.get_offset(expression.code.text) or 0
            )
        return error

    def explain_missing_path(
        self, expression: Expression, row: int, span: Span, value: str
    ) -> NodeError | None:
        """Return an error for a missing path within `span` that explains the invalid `value`."""
        for reference in expression.code.references.paths:
            if span.start <= reference.start < span.end and (
                missing := self._find_missing_path(reference, row)
            ):
                is_operand = (reference.start, reference.end) == span and value == "undefined"
                if is_operand or not (
                    reference.is_alternative or self._is_guarded(missing, expression)
                ):
                    return self._create_missing_path_error(expression, row, missing)
        return None

    def get_root_value(self, reference: Reference, row: int) -> Json:
        """Return the object at which `reference.path` starts, or ABSENT if it was not fetched."""
        if reference.root == "$json":
            return self.get_item(row).json
        if reference.root == "$vars":
            return self.variables
        items = self._fetched.get((reference.node, reference.pick or ""))
        return item.json if items and isinstance(item := items[row], Item) else ABSENT

    def warn_of_missing_paths(self, expression: Expression) -> None:
        """Warn of each path of `expression` that no item has, since it is probably misspelled."""
        for reference in expression.code.references.paths:
            value = get_path_value(self.get_root_value(reference, 0), reference.field_path)
            if value is not ABSENT and value is not None:
                continue
            missing = None if reference.is_alternative else self._find_missing_path(reference, 0)
            if missing is None or self._is_guarded(missing, expression):
                continue
            if all(self._find_missing_path(reference, row) for row in range(1, len(self.indexes))):
                line = self.step.get_line_number(
                    expression.path, expression.code.offset + reference.start
                )
                location = "in every input item" if reference.root == "$json" else "here"
                self.step.warn(f"Line {line}: {missing.format_message(location)}")

    async def handle_host_call(self, question: str, arguments: list[Json]) -> object:
        step = self.step
        if question == "scope":
            return self._get_global(arguments[0])
        if question == "state":
            return CachedValue(await step.load_state())
        if question == "bytes":
            owner = Item({}, {"data": arguments[0]})
            return b64encode((await load_binary(cast("StepContext", step), owner)).data).decode()
        if question == "keys":
            run = step.run_context.run["id"]
            return [
                compute_fingerprint([run, step.effect_scope, step.get_item_key(index)])
                for index in self.indexes
            ]
        name = arguments[0]
        if question == "ancestors":
            return list(map(self._encode_ancestor, await self._fetch_items(name, "item")))
        _, pick, port = arguments
        if pick == "all":
            return CachedValue(await self._load_output(name, port))
        return self._encode_ancestor((await self._fetch_items(name, pick, port))[0])

    async def prefetch_items(self, name: str, pick: str) -> Sequence[Ancestor] | None:
        """Return each row's item of `$(name)`, or None on an error, which a host call repeats."""
        if found := self._fetched.get((name, pick)):
            return found
        try:
            return await self._fetch_items(name, pick)
        except NodeError:
            return None

    async def _fetch_items(
        self, name: str | None, pick: str, port: str | None = None
    ) -> Sequence[Ancestor]:
        """Return each row's `item`, `first` or `last` of the node `name`, or of the input."""
        found: Sequence[Ancestor]
        if pick != "item":
            items = await self._load_output(name, port)
            found = [items[0 if pick == "first" else -1] if items else None] * len(self.indexes)
        elif name is None:
            found = [self.get_item(row) for row in range(len(self.indexes))]
        else:
            found = await self.step.resolve_node_outputs(name).find_ancestors(self.indexes)
        self._fetched[name, pick] = found
        return found

    async def _load_output(self, name: str | None, port: str | None) -> list[Item]:
        step = self.step
        return (
            step.items if name is None else await step.resolve_node_outputs(name).load_output(port)
        )

    def _encode_ancestor(self, ancestor: Ancestor, projection: Projection = None) -> object:
        """Return a slot for `resolveSlot` in `sandbox/js/scope.js`."""
        if isinstance(ancestor, NodeError):
            return self._register_error(ancestor)
        if ancestor is None:
            return None
        fields = project_scalars(ancestor.json, projection)
        return CachedValue(ancestor) if fields is None else {"json": fields}

    async def _answer_lookups(self, lookups: Sequence[PlannedLookup]) -> dict[str, object]:
        """Return the responses to the host calls of `lookups`, by their key in `findAnswer`."""
        answers: dict[str, object] = {}
        for name, pick, projection in lookups:
            if not (found := await self.prefetch_items(name, pick)):
                continue
            if pick == "item":
                slots = [self._encode_ancestor(ancestor, projection) for ancestor in found]
                answers[f"item {name}"] = slots
            else:
                answers[f"{pick} {name}"] = self._encode_ancestor(found[0], projection)
        return answers

    async def _serve_host_call(self, question: str, arguments: list[Json]) -> object:
        try:
            return None, await self.handle_host_call(question, arguments)
        except NodeError as error:
            if error.stops_run:
                raise  # a script's `catch` must not hide this
            return self._register_error(error), None

    def _register_error(self, error: NodeError) -> tuple[int, str]:
        self._errors.append(error)
        return len(self._errors) - 1, error.message

    def _collect_referenced_globals(self, expressions: Sequence[Expression]) -> dict[str, object]:
        """Collect the globals that `expressions` reference, to avoid a host call for each."""
        scope = {}
        variable_names: set[str] | None = set()
        for expression in expressions:
            code = expression.code
            if code.references.only_item:
                continue
            for name in code.references.roots & _PRELOADED_GLOBALS:
                if name != "$loop" or self.step.frame.loop:
                    scope[name] = self._get_global(name)
            if code.vars_projection is None:
                variable_names = None
            elif variable_names is not None and code.vars_projection:
                variable_names.update(code.vars_projection)
        if variable_names:
            scope["$vars"] = {
                k: CachedValue(v) for k, v in self.variables.items() if k in variable_names
            }
        return scope

    def _get_global(self, name: str) -> object:
        frame = self.step.frame
        if name == "$vars":
            return {key: CachedValue(value) for key, value in self.variables.items()}
        if name == "$args" and self.step.node.is_tool:
            return self.get_item(0).json
        known = {
            "$loop": frame.loop,
            "$run": self.step.run_context.run,
            "$workflow": {"name": frame.workflow.name},
            **self._names,
        }
        if known.get(name) is None:
            valid_context = _VALID_CONTEXTS.get(name, "in the paging of an `http` node")
            message = f"`{name}` exists only {valid_context}."
            raise NodeError(message, kind="expression", summary=message[:-1], retryable=False)
        return known[name]

    def _explain_error(
        self, expression: Expression, row: int, script_error: ScriptError
    ) -> NodeError:
        if script_error.host_error is not None:
            return self._errors[script_error.host_error]
        is_script = FieldOption.SCRIPT in expression.field_options
        is_invalid_result = script_error.name == "NonSerializableValue"
        absence = script_error.invalid_value is not None
        if (is_invalid_result and absence) or (
            script_error.name == "TypeError" and _is_nullish_error(script_error)
        ):
            for missing in self._rank_missing_paths(expression, row, script_error):
                return self._create_missing_path_error(expression, row, missing)
        if script_error.message == "not a function" and (
            error := self._explain_missing_method(expression, row, script_error)
        ):
            return error
        subject = "The code" if is_script else "The expression"
        if is_invalid_result:
            advice = (
                " Add `?? null` if that is fine."
                if script_error.invalid_value == "undefined" and not script_error.is_nested
                else ""
            )
            references = (
                [] if is_script or advice or not absence else expression.code.references.paths
            )
            if paths := dict.fromkeys(
                f"`{format_path(r.field_path)}`" for r in references if r.field_path
            ):
                advice = f" It reads {', '.join(paths)}."
            prefix, suffix = f"{subject} gave {script_error.message}", f".{advice}"
        elif script_error.message.startswith("Maximum call stack"):
            prefix, suffix = f"{subject} recursed too deeply", ": the call stack is full."
        else:
            prefix, suffix = f"{subject} failed", f": {script_error.text}"
        summary = "no usable value" if is_invalid_result else "JavaScript error"
        kind = "code" if is_script else "expression"
        if is_script and len(self.indexes) == 1:
            return NodeError(prefix + suffix, kind=kind, summary=summary)
        return NodeError.for_item(
            self.indexes[row],
            lambda location: f"{prefix} {location}{suffix}",
            kind=kind,
            summary=summary,
        )

    def _create_missing_path_error(
        self, expression: Expression, row: int, missing: MissingPath
    ) -> NodeError:
        reads_item = missing.read.root == "$json"
        return NodeError.for_item(
            self.indexes[row],
            lambda location: missing.format_message(location if reads_item else "here"),
            kind="missing-path",
            summary=missing.summary,
            offset=expression.code.offset + missing.read.start,
            details={"path": format_path(missing.field_path)}
            | ({} if reads_item else {"root": missing.read.root}),
            retryable=False,
        )

    def _explain_missing_method(
        self, expression: Expression, row: int, script_error: ScriptError
    ) -> NodeError | None:
        """Explain a call of a missing method. QuickJS reports its position but not its name."""
        offset = script_error.get_offset(expression.code.text) or 0
        for reference in expression.code.references.paths:
            if (
                reference.is_call
                and reference.root == "$json"
                and len(reference.path) > 1
                and reference.start <= offset <= reference.end + 1
            ):
                type_name = get_type_name(
                    get_path_value(self.get_item(row).json, reference.path[:-1])
                )
                name, method = format_path(reference.path[:-1]), reference.path[-1]
                return NodeError.for_item(
                    self.indexes[row],
                    partial(_format_missing_method, name, type_name, method),
                    kind="wrong-type",
                    summary=f"`{name}` is {type_name}",
                    offset=expression.code.offset + reference.start,
                    retryable=False,
                )
        return None

    def _rank_missing_paths(
        self, expression: Expression, row: int, script_error: ScriptError
    ) -> Iterator[MissingPath]:
        """Return the missing paths that could have caused `script_error`, the likeliest first."""
        text = expression.code.text
        missing_paths = [
            missing
            for reference in expression.code.references.paths
            if (missing := self._find_missing_path(reference, row))
        ]
        if FieldOption.SCRIPT in expression.field_options:
            missing_paths = [
                g
                for g in missing_paths
                if text.count("\n", 0, g.read.start) + 1 == script_error.line
            ]
        if script_error.name == "TypeError":
            missing_paths = [missing for missing in missing_paths if not missing.allowed]
        offset = script_error.get_offset(text) or 0
        return iter(
            sorted(
                missing_paths,
                key=lambda g: (self._is_guarded(g, expression), abs(g.read.start - offset)),
            )
        )

    def _find_missing_path(self, reference: Reference, row: int) -> MissingPath | None:
        value = self.get_root_value(reference, row)
        return None if value is ABSENT else find_missing_path(reference, value)

    @staticmethod
    def _is_guarded(missing: MissingPath, expression: Expression) -> bool:
        """Return whether the code tolerates the `missing` path, as in `$json.a && $json.a.b`."""
        depth = missing.depth - (missing.parent is None)
        return any(
            depth in reference.optional
            and (reference.root, reference.node) == (missing.read.root, missing.read.node)
            and reference.path[: depth + 1] == missing.read.path[: depth + 1]
            for reference in expression.code.references.paths
        )


def _is_nullish_error(script_error: ScriptError) -> bool:
    return any(word in script_error.message for word in ("undefined", "null", "convert to object"))


def _format_missing_method(path: str, type_name: str, method: str | int, location: str) -> str:
    return f"`{path}` is {type_name} {location}, which has no method `{method}`."
