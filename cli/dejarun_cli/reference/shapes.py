"""Render the types of JSON results as Markdown tables."""

from __future__ import annotations

import ast
import inspect
import sys
from collections.abc import Iterator, Sequence
from typing import Any, is_typeddict

from msgspec import Struct
from msgspec import inspect as types

from dejarun import Failure
from dejarun.reference import read_field_docstrings
from dejarun.reports.shapes import FailureJson
from dejarun_cli.reference.markdown import render_table

_ObjectType = types.TypedDictType | types.StructType | types.DataclassType
_SCALAR_NAMES = {
    types.AnyType: "any",
    types.BoolType: "boolean",
    types.FloatType: "number",
    types.IntType: "integer",
    types.NoneType: "null",
    types.StrType: "string",
}


class ShapeCatalog:
    """Collects the object types that the commands print, including the nested ones."""

    def __init__(self) -> None:
        self._objects: dict[str, _ObjectType] = {}

    def add_shape(self, shape: type) -> str:
        """Add the object type `shape`, and return a link to its section."""
        return self._format_type(types.type_info(shape))

    def render_shapes(self) -> Iterator[str]:
        """Yield the Markdown blocks that describe every added type, sorted by name."""
        sections: dict[str, str] = {}
        while pending_names := self._objects.keys() - sections.keys():
            sections |= {name: self._render_object(self._objects[name]) for name in pending_names}
        for name in sorted(sections):
            yield f"### {name}"
            yield sections[name]

    def _render_object(self, object_type: _ObjectType) -> str:
        cls = object_type.cls
        fields = {field.name: field for field in object_type.fields}
        docstrings = _read_key_docstrings(cls)
        rows = [
            (
                f"`{fields[key].encode_name}`" + " *optional*" * _is_optional(cls, fields[key]),
                self._format_type(fields[key].type),
                docstrings.get(key, ""),
            )
            for key in cls.__annotations__
        ]
        return render_table(("key", "type", "meaning"), rows)

    def _format_type(self, info: types.Type) -> str:
        match info:
            case types.TypedDictType() | types.StructType() | types.DataclassType():
                return self._add_object(info)
            case types.UnionType():
                names = sorted(map(self._format_type, info.types), key=lambda n: (n == "null", n))
                return (", or " if any(" of " in name for name in names) else " or ").join(names)
            case types.LiteralType():
                return _format_choices(info.values)
            case types.EnumType():
                return _format_choices([member.value for member in info.cls])
            case types.CollectionType():
                return f"array of {self._format_type(info.item_type)}"
            case types.DictType():
                value_name = self._format_type(info.value_type)
                return "object" if value_name == "any" else f"object of {value_name}"
        return _SCALAR_NAMES[type(info)]

    def _add_object(self, info: _ObjectType) -> str:
        if info.cls is Failure:  # it has the same keys
            return self.add_shape(FailureJson)
        name = info.cls.__name__.removesuffix("Json")
        if self._objects.setdefault(name, info).cls is not info.cls:
            raise ValueError(f"Two JSON shapes have the name {name}.")
        return f"[{name}](#{name.lower()})"


def _read_key_docstrings(cls: Any) -> dict[str, str]:
    """Include the keys of the TypedDicts that `cls` extends, which Python 3.11 does not record."""
    definition = ast.parse(inspect.getsource(cls)).body[0]
    assert isinstance(definition, ast.ClassDef)
    namespace = vars(sys.modules[cls.__module__])
    bases = [namespace.get(ast.unparse(base)) for base in definition.bases]
    docstrings: dict[str, str] = {}
    for base in filter(is_typeddict, bases):
        docstrings |= _read_key_docstrings(base)
    return docstrings | read_field_docstrings(cls)


def _is_optional(cls: Any, field: types.Field) -> bool:
    """Whether the encoded object can lack `field`."""
    omits_defaults = issubclass(cls, Struct) and cls.__struct_config__.omit_defaults
    return not field.required and (is_typeddict(cls) or omits_defaults)


def _format_choices(values: Sequence[object]) -> str:
    return " or ".join(f'`"{value}"`' for value in values)
