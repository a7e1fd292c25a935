"""Writes a workflow file, with comments, in which every string reads back unchanged."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

import yaml

_UNPRINTABLE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_YAML_1_2_NUMBER = re.compile(r"^(?:[-+]?(?:\.\d+|\d+(?:\.\d*)?)(?:[eE][-+]?\d+)?|0o[0-7]+)$")


class InlineList(list[Any]):
    """A list that is written on one line."""


@dataclass
class Section:
    """A YAML mapping: `keys`, and then each group of `children` under its key, such as `nodes`."""

    keys: dict[str, Any]
    comments: list[str] = field(default_factory=list)
    children: dict[str, dict[str, Section]] = field(default_factory=dict)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def choose_scalar_style(self) -> str:
        assert isinstance(self.event, yaml.ScalarEvent)
        text: str = self.event.value
        if _UNPRINTABLE.search(text):
            return '"'
        if "\n" in text:
            # PyYAML would also refuse a block for tabs and trailing spaces, which code often has.
            is_value = not self.flow_level and not self.simple_key_context
            return "|" if is_value and text.strip() and text.lstrip("\n")[0] != "\t" else '"'
        style: str = super().choose_scalar_style()
        return '"' if style == "'" and "'" in text and not {'"', "\\"} & set(text) else style


_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", _YAML_1_2_NUMBER, list("-+.0123456789"))
_Dumper.add_representer(
    InlineList, lambda dumper, data: dumper.represent_sequence("tag:yaml.org,2002:seq", data, True)
)
_Dumper.add_representer(
    float, lambda dumper, data: dumper.represent_scalar("tag:yaml.org,2002:float", repr(data))
)


def format_workflow(document: Section) -> str:
    return "\n".join([*_format_comments(document), *_format_section(document)]) + "\n"


def _format_section(section: Section) -> list[str]:
    lines = _dump_lines(section.keys)
    for group, children in section.children.items():
        lines.append(f"{group}:")
        for key, child in children.items():
            heading = _dump_lines({key: None})[0].removesuffix(" null")
            lines += _indent([*_format_comments(child), heading, *_indent(_format_section(child))])
    return lines


def _dump_lines(keys: dict[str, Any]) -> list[str]:
    text = yaml.dump(keys, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30)
    lines = text.split("\n")[:-1]
    return lines[:-1] if lines[-1] == "..." else lines  # the document end marker after `|+`


def _format_comments(section: Section) -> list[str]:
    text = "\n\n".join(comment.strip() for comment in section.comments)
    return [f"# {_UNPRINTABLE.sub(' ', line)}".rstrip() for line in text.splitlines()]


def _indent(lines: list[str]) -> list[str]:
    return [f"  {line}" if line else line for line in lines]
