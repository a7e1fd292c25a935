"""The pin file format. Every later version must read the pins that an earlier one wrote."""

from __future__ import annotations

import re
from typing import Annotated, Final, Literal, Self, TypeVar

import msgspec
import yaml
from msgspec import Meta, Struct

from dejarun.common.errors import UsageError
from dejarun.common.items import Item, Json, decode_json, encode_json
from dejarun.engine.services import Services
from dejarun.replay import Recording
from dejarun.rerun.result import RerunResult
from dejarun.workflow.source import Source
from dejarun.workflow.source_files import PIN_SUFFIX

FORMAT = 1
RUN_PIN_FORMAT = 2
SUFFIX = PIN_SUFFIX
NO_FAILURE: Final = "no failure"

_HEADER = "# One recorded {}, kept as a test. `dejarun test` runs it.\n"
# PyYAML writes YAML 1.1, which leaves unquoted some strings that YAML 1.2 parses as numbers.
_SAFE_BARE = re.compile(r"[^\W\d][\w ./@-]*")
_WorkflowPath = Annotated[str, Meta(pattern=r"^[^\x00]+$")]
"""The path of the workflow file, relative to the pin file."""


class _PinStruct(Struct, omit_defaults=True, forbid_unknown_fields=True):
    pass


class NodeSnapshot(_PinStruct):
    """The outputs of another node that the pinned node looked up."""

    item: list[Item | str | None] | None = None
    """`$('x').item` for each input item; a string is the message of a failed lookup."""
    items: list[Item] | None = None
    ports: dict[str, list[Item]] = {}
    """By port or, under `expressions: n8n`, by `PORT@RUN`."""
    runs: dict[str, Json] = {}
    """Under `expressions: n8n`, the values of `isExecuted`, `count` and `context`."""


class ExpectedResult(_PinStruct):
    outputs: dict[str, list[Item]] | None = None
    config: list[Json] | None = None
    """The resolved config, compared instead of `outputs` for a node that reads or writes."""
    variables: dict[str, Json] = {}

    @classmethod
    def from_result(cls, result: RerunResult) -> Self:
        if result.executed:
            return cls(outputs=result.outputs, variables=result.variables)
        return cls(config=result.config)

    def to_baseline(self) -> dict[str, Json]:
        """Return the expected values in the format of `RerunResult.before`."""
        if self.outputs is None:
            return {"config": self.config}
        return {**self.outputs, "variables": self.variables}


class Pin(_PinStruct, kw_only=True):
    format: int
    workflow: _WorkflowPath
    node: str
    step: str
    trimmed: bool = False
    """Whether fields that the node did not read were removed."""
    input: list[Item]
    input_sizes: list[Annotated[int, Meta(ge=0)]] | None = None
    """The item count of each entry of `from`, if there are several."""
    nodes: dict[str, NodeSnapshot] = {}
    variables: dict[str, Json] = {}
    """The variables whose values differ from the workflow's defaults."""
    state: dict[str, dict[str, Json]] = {}
    """The state that the node read, by namespace. `$state` has the workflow's name."""
    claimed_keys: dict[str, str] = {}
    """The deduplication keys that were refused, each with its holder's run id."""
    loop: dict[str, Json] | None = None
    run: dict[str, Json]
    place: str | None = None
    item_keys: list[str] | None = None
    """The per-item part of `$step.key`; `place` is the effect scope part."""
    clock: int
    seed: str
    expect: ExpectedResult | Literal["no failure"]
    """The expected result, or `no failure` if the node still failed when it was pinned."""


class ExpectedWrite(_PinStruct):
    step: str
    request: Json


class ExpectedRun(_PinStruct):
    writes: list[ExpectedWrite] = []
    responses: list[Json] = []
    """The resolved config of each step that responds to the run's caller."""
    outputs: list[Item] = []
    """The items that no node consumes."""
    unverified_count: int = 0
    """The number of steps that depend on a request without a recorded response."""


class RunPin(_PinStruct):
    """The pin of a whole run: the recording that a test replays, and the expected result."""

    format: int
    workflow: _WorkflowPath
    recording: Recording
    expect: ExpectedRun
    environment: str | None = None
    """The run's environment, whose variables its recorded requests contain."""


Part = TypeVar("Part", bound=_PinStruct)


def mask_pin_part(services: Services, part: Part) -> Part:
    """Mask secrets in `part` again, since a credential may have been declared after the run."""
    return msgspec.convert(services.secrets.mask_json(decode_json(encode_json(part))), type(part))


def parse_pin(source: Source) -> Pin | RunPin:
    name, data = source.name, source.data
    is_run_pin = isinstance(data, dict) and "recording" in data
    latest_format = RUN_PIN_FORMAT if is_run_pin else FORMAT
    version = data.get("format") if isinstance(data, dict) else None
    if type(version) is int and version > latest_format:
        raise UsageError(
            f"{name}: this pin has format {version}, from a newer dejarun; this one reads up to "
            f"{latest_format}. Upgrade dejarun to run it."
        )

    def build_error(line: int, cause: str) -> UsageError:
        return UsageError(f"{name}:{line}: this pin is damaged. {cause.rstrip('.')}.")

    if source.problems:
        raise build_error(source.problems[0].line, source.problems[0].message)
    if type(version) is not int or version < 1:
        raise build_error(1, f"It must have a line such as `format: {latest_format}`")
    try:
        pin = msgspec.convert(data, RunPin) if is_run_pin else msgspec.convert(data, Pin)
    except msgspec.ValidationError as error:
        location = str(error).partition(" - at `$")[2].rstrip("`")
        path = [
            int(index) if index else key
            for key, index in re.findall(r"\.(\w+)|\[(\d+)\]", location)
        ]
        line = source.get_position(source.get_span(tuple(path)).start)[0]
        raise build_error(line, str(error).replace("$.", "")) from None
    if isinstance(pin, Pin) and (cause := _find_inconsistency(pin)):
        raise build_error(source.get_position(source.get_key_span(cause[:1]).start)[0], cause[1])
    return pin


def _find_inconsistency(pin: Pin) -> tuple[str, str] | None:
    count = max(1, len(pin.input))
    expect = pin.expect
    if isinstance(expect, ExpectedResult) and (expect.outputs is None) == (expect.config is None):
        return "expect", "`expect` must have either `outputs` or `config`"
    if pin.input_sizes and sum(pin.input_sizes) != len(pin.input):
        return "input_sizes", "`input_sizes` must add up to the number of input items"
    if pin.item_keys is not None and len(pin.item_keys) != count:
        return "item_keys", "`item_keys` must have one entry for each input item"
    for id, snapshot in pin.nodes.items():
        if snapshot.item is not None and len(snapshot.item) != count:
            return "nodes", f"`nodes.{id}.item` must have one entry for each input item"
    return None


def format_pin(pin: Pin | RunPin) -> str:
    return _HEADER.format("step" if isinstance(pin, Pin) else "run") + _dump_yaml(pin)


def replace_expected(source: Source, expected: ExpectedResult | ExpectedRun) -> str:
    """Return the text of `source` with `expect` set to `expected`, preserving comments
    elsewhere."""
    start = source.get_key_span(("expect",)).start
    later_offsets = [
        offset for path, (offset, _) in source.keys.items() if len(path) == 1 and offset > start
    ]
    if source.get_position(start)[1] != 1:
        return format_pin(msgspec.structs.replace(parse_pin(source), expect=expected))
    newline = "\r\n" if "\r\n" in source.text else "\n"
    expect_text = _dump_yaml({"expect": expected}).replace("\n", newline)
    return (
        source.text[:start]
        + expect_text
        + source.text[min(later_offsets, default=len(source.text)) :]
    )


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    style = None if _SAFE_BARE.fullmatch(text) else '"'
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)


def _dump_yaml(value: object) -> str:
    plain = decode_json(encode_json(value))  # a copy, so that shared values do not become aliases
    return yaml.dump(plain, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30)
