"""The reference of node types, for the terminal and as the Markdown of docs/nodes.md."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from dejarun.reference import (
    FieldReference,
    TypeReference,
    iter_nested_keys,
    list_node_keys,
    list_workflow_keys,
)
from dejarun_cli.terminal import print_line

_LINK = re.compile(r"\[([^\]]+)\]\(([^)]+\.md)[^)]*\)")
_INTRODUCTION = """\
<!-- Made by `dejarun nodes --markdown`. Edit the declarations, not this page. -->

# Nodes

`dejarun nodes TYPE` prints any section of this page. [Workflows](workflows.md) says how nodes are
connected, and [Re-runs](reruns.md) what their effects mean. A config value may be an
[expression](expressions.md), unless its type is marked *literal*.

[workflow.schema.json](workflow.schema.json) is the same reference as a JSON Schema, for an editor
or linter that does not run dejarun. It validates each key by itself; `dejarun check` also checks
connections, expressions and rules that span keys. `dejarun nodes --schema` prints it with the
types that
you have installed. With the YAML language server, save that and start a workflow with:

```yaml
# yaml-language-server: $schema=workflow.schema.json
```
"""


def show_types(references: Sequence[TypeReference]) -> None:
    width = max((len(reference.name) for reference in references), default=0) + 2
    for reference in references:
        summary = _LINK.sub(r"\1", _get_first_sentence(reference.summary))
        print_line((reference.name.ljust(width), "cyan"), summary)


def show_type(reference: TypeReference) -> None:
    print_line((reference.name, "bold"))
    print_line(_flatten_links(reference.doc))
    print_line()
    print_line(
        ("ports: ", "dim"), reference.ports_text, ("   effects: ", "dim"), reference.effects_text
    )
    for name, key in iter_nested_keys(reference.keys):
        attributes = [
            key.type,
            "required" if key.required else key.default and f"default {key.default}",
        ]
        print_line()
        print_line((name, "cyan"), (f"  {', '.join(filter(None, attributes))}", "dim"))
        print_line(textwrap.indent(textwrap.fill(_flatten_links(key.doc), 92), "    "))
    if reference.example:
        print_line()
        print_line(("example config:", "dim"))
        print_line(textwrap.indent(reference.example, "    "))


def render_markdown(references: Sequence[TypeReference]) -> str:
    index = [
        (
            f"[`{k.name}`](#{k.name.replace('.', '')})",
            k.effects_text,
            _get_first_sentence(k.summary),
        )
        for k in references
    ]
    parts = [
        _INTRODUCTION,
        _render_table(("type", "effects", "what it does"), index),
        "## Keys of a workflow\n",
        _render_key_table(list_workflow_keys()),
        "## Keys of any node\n",
        _render_key_table(list_node_keys()),
        *(part for reference in references for part in _render_section(reference)),
    ]
    return "\n".join(parts)


def _render_section(reference: TypeReference) -> Iterator[str]:
    yield f"## `{reference.name}`\n"
    yield f"{reference.doc}\n"
    yield f"Ports: {reference.ports_text}. Effects: {reference.effects_text}.\n"
    if reference.keys:
        yield _render_key_table(reference.keys, mark_literals=True)
    if reference.example:
        config = textwrap.indent(reference.example, "  ")
        yield f"```yaml\ntype: {reference.name}\nconfig:\n{config}\n```\n"


def _render_key_table(keys: Sequence[FieldReference], *, mark_literals: bool = False) -> str:
    rows = [
        (
            f"`{name}`",
            key.type + (", *literal*" if mark_literals and not key.takes_expressions else ""),
            "required" if key.required else f"`{key.default}`" if key.default else "",
            key.doc,
        )
        for name, key in iter_nested_keys(keys)
    ]
    return _render_table(("key", "type", "default", "meaning"), rows)


def _render_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def render_row(cells: Sequence[str]) -> str:
        return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |\n"

    return render_row(header) + "|---" * len(header) + "|\n" + "".join(map(render_row, rows))


def _get_first_sentence(text: str) -> str:
    return re.split(r"(?<=\.) (?=[A-Z])", text, maxsplit=1)[0]


def _flatten_links(text: str) -> str:
    return _LINK.sub(r"\1 (docs/\2)", text)
