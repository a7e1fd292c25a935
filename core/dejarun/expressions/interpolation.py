"""Joining a template's text and values, with the escaping that its destination requires."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from urllib.parse import quote, unquote

from dejarun.common.errors import NodeError
from dejarun.common.items import Json, KeyPath, encode_json, is_json_text
from dejarun.expressions.code import ScriptSource
from dejarun.expressions.field_options import FieldOption
from dejarun.expressions.parser import parse_expression

Parts = Sequence[str | ScriptSource]
Joiner = Callable[[Sequence[Json], list[str]], Json]
"""Takes each part's value and text. Returns the result, or the NodeError that fails the item."""

_BEFORE_HOST = re.compile(r"\s*https?://", re.IGNORECASE)
_PERCENT_ESCAPE = re.compile(r"%25(?=[0-9A-Fa-f]{2})")
_JSON_ESCAPE = re.compile(r"\\.", re.DOTALL)
_HTML_TAG = re.compile(r"""<[A-Za-z](?:"[^"]*"|'[^']*'|[^>])*""")
_HTML_QUOTED_OR_VALUE = re.compile(r"""("[^"]*"|'[^']*')|\0""")
_SEGMENT_ENDS = ("", "/", "?", "#", ".")


def select_joiner(
    parts: Parts, path: KeyPath, field_options: frozenset[FieldOption]
) -> Joiner | None:
    """Return the function that escapes and joins `parts`, or None if no escaping is needed."""
    if FieldOption.HTML_TEXT in field_options:
        return partial(_join_html, parts, _find_unquoted_attribute_indexes(parts))
    if len(parts) == 1:
        assert isinstance(parts[0], ScriptSource)
        is_encoded = FieldOption.URL_PARAMETERS in field_options and _is_encoder_call(parts[0])
        return _decode_parameter if is_encoded else None
    if FieldOption.URL in field_options:
        return partial(_join_url, parts, path)
    if FieldOption.FORM_TEXT in field_options:
        return partial(_join_form, parts)
    if FieldOption.JSON_TEXT in field_options and len(path) == 1 and _is_json_template(parts):
        return partial(_join_json, parts, path, _find_quoted_indexes(parts))
    return None


def _is_encoder_call(code: ScriptSource) -> bool:
    if "encodeURIComponent" not in _find_names(code.text):
        return False
    call = parse_expression(code.text).expression
    return bool(
        call and call.type == "call_expression" and call.children[0].text == "encodeURIComponent"
    )


@lru_cache(maxsize=1024)
def _find_names(source: str) -> frozenset[str]:
    """Return the variable and property names in the expression `source`."""
    nodes = parse_expression(source).root.walk()
    return frozenset(n.text for n in nodes if n.type in ("identifier", "property_identifier"))


def _decode_parameter(values: Sequence[Json], texts: list[str]) -> Json:
    return unquote(values[0]) if isinstance(values[0], str) else values[0]


def _join_url(
    parts: Parts, path: KeyPath, values: Sequence[Json], texts: list[str]
) -> str | NodeError:
    for index, part in enumerate(parts):
        if isinstance(part, str) or index == 0:  # an opening expression is the base URL
            continue
        prefix = "".join(texts[:index])
        if texts[index]:
            texts[index] = _encode_url_value(texts[index], part, prefix)
        elif "?" not in prefix and "#" not in prefix:
            is_segment = prefix.endswith("/") and "".join(texts[index:])[:1] in _SEGMENT_ENDS
            if values[index] is None or is_segment:
                state = "null" if values[index] is None else "empty"
                cause = f"is {state}, so the URL would name another resource."
                return _build_error(part, path, cause, "a URL segment is null or empty")
    return "".join(texts)


def _join_form(parts: Parts, values: Sequence[Json], texts: list[str]) -> str:
    """Percent-encode each interpolation, except one that supplies whole `name=value` pairs."""
    template = "".join(part if isinstance(part, str) else "\0" for part in parts)
    is_in_pair = ("=" in field for field in template.split("&") for _ in range(field.count("\0")))
    for index, part in enumerate(parts):
        if not isinstance(part, str) and next(is_in_pair):
            texts[index] = _encode_url_value(texts[index], part, "?")
    return "".join(texts)


def _encode_url_value(text: str, code: ScriptSource, prefix: str) -> str:
    if text in (".", ".."):  # `parse_url` refuses these as whole segments
        return text.replace(".", "%2E")
    if _BEFORE_HOST.fullmatch(prefix):
        return quote(text, safe=":[]")
    # The expression decides this, not the value: data such as `100%25` must still be encoded.
    names = _find_names(code.text)
    if "URLSearchParams" in names and "get" not in names:
        return _PERCENT_ESCAPE.sub("%", quote(text, safe="&=+*"))
    if not names.isdisjoint({"encodeURI", "encodeURIComponent"}):
        builds_query = "?" in prefix and "encodeURIComponent" in names
        delimiters = _find_query_delimiters(code.text) if builds_query else ""
        return _PERCENT_ESCAPE.sub("%", quote(text, safe=delimiters))
    return quote(text, safe="")


@lru_cache(maxsize=1024)
def _find_query_delimiters(source: str) -> str:
    """Return the query delimiters in the string literals of `source`, as in `.join('&')`."""
    nodes = parse_expression(source).root.walk()
    literals = "".join(node.text for node in nodes if node.type == "string_fragment")
    return "".join(delimiter for delimiter in "&=+," if delimiter in literals)


def _find_unquoted_attribute_indexes(parts: Parts) -> frozenset[int]:
    """Return the indexes of the expressions that are inside an HTML tag and outside quotes."""
    template = "".join(part.replace("\0", "") if isinstance(part, str) else "\0" for part in parts)
    marked = _HTML_TAG.sub(
        lambda tag: _HTML_QUOTED_OR_VALUE.sub(lambda match: match[1] or "\1", tag[0]),
        template.replace("\1", ""),
    )
    indexes = (index for index, part in enumerate(parts) if not isinstance(part, str))
    marks = zip(indexes, re.findall("[\0\1]", marked), strict=True)
    return frozenset(index for index, mark in marks if mark == "\1")


def _join_html(
    parts: Parts, unquoted_indexes: frozenset[int], values: Sequence[Json], texts: list[str]
) -> str:
    from html import escape

    for index, part in enumerate(parts):
        if index in unquoted_indexes:
            texts[index] = re.sub(r"\W", lambda match: f"&#{ord(match[0])};", texts[index])
        elif not isinstance(part, str):
            texts[index] = escape(texts[index])
    return "".join(texts)


def _is_json_template(parts: Parts) -> bool:
    """Whether the template is a JSON object or array, or JSON Lines, with `1` for each value."""
    sample = "".join(part if isinstance(part, str) else "1" for part in parts).strip()
    return sample.startswith(("{", "[")) and '"' in sample and is_json_text(sample, lines=True)


def _find_quoted_indexes(parts: Parts) -> frozenset[int]:
    indexes, quote_count = set(), 0
    for index, part in enumerate(parts):
        if isinstance(part, str):
            quote_count += _JSON_ESCAPE.sub("", part).count('"')
        elif quote_count % 2:
            indexes.add(index)
    return frozenset(indexes)


def _join_json(
    parts: Parts,
    path: KeyPath,
    quoted_indexes: frozenset[int],
    values: Sequence[Json],
    texts: list[str],
) -> str | NodeError:
    for index, part in enumerate(parts):
        if isinstance(part, str):
            continue
        if index in quoted_indexes:
            if not (_escapes_json(part) and is_json_text(f'"{texts[index]}"')):
                texts[index] = encode_json(texts[index]).decode()[1:-1]
        elif values[index] is None:
            texts[index] = "null"
        elif not is_json_text(f"[{texts[index]}]"):  # the brackets admit `ids.join(',')`
            cause = "is outside quotes, and its text is not JSON. Put quotes around it."
            return _build_error(part, path, cause, "the body is not valid JSON")
    return "".join(texts)


def _escapes_json(code: ScriptSource) -> bool:
    """Whether the expression escapes its own value, as `JSON.stringify(x).slice(1, -1)` does."""
    names = _find_names(code.text)
    inserts_backslash = not names.isdisjoint({"replace", "replaceAll"}) and "\\\\" in code.text
    return inserts_backslash or {"stringify", "slice"} <= names


def _build_error(code: ScriptSource, path: KeyPath, cause: str, summary: str) -> NodeError:
    return NodeError(
        f"`{{{{ {code.text.strip()} }}}}` {cause}",
        kind="bad-request",
        summary=summary,
        field=path,
        offset=code.offset,
        retryable=False,
    )
