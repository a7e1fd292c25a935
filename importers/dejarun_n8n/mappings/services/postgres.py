"""Postgres, from version 2, as `sql` with a `sql.open`. Interpolated values become parameters."""

from __future__ import annotations

import re
from typing import Any

from dejarun_n8n.mappings.base import (
    ConvertedNode,
    NodeContext,
    NodeMapping,
    NodeReference,
    NotConvertible,
    Parameters,
    is_expression,
)
from dejarun_n8n.mappings.templates import EXPRESSION, quote_literals
from dejarun_nodes.sql.statements import Statement, list_query_errors, split_statements

_TOKEN = re.compile(
    rf"--[^\n]*|/\*.*?\*/|\"[^\"]*\"|(?P<literal>'(?:{EXPRESSION.pattern}|''|[^'])*+')|(?P<bare>\{{\{{)",
    re.DOTALL,
)
_TYPED_LITERAL_PREFIX = re.compile(r"(\b(interval|date|time|timestamp|timestamptz)\s*|\w)\Z", re.I)
_ROW_CLAUSE = re.compile(r"\bRETURNING\b", re.I)
_OPERATORS = {"equal": "=", **{name: name for name in ("!=", ">", "<", ">=", "<=", "LIKE")}}
_ROWS_OR_ITEM_SUCCESS = "={{ $response.rows.length ? $response.rows : { success: true } }}"
# n8n gives one such item for the whole step, if no query has rows.
_ROWS_OR_SUCCESS = "={{ $response.rows.length || $itemIndex ? $response.rows : { success: true } }}"


def convert_postgres(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    parameters.require("resource", "database")
    parameters.ignore("options.connectionTimeout", "options.delayClosingIdleConnection")
    parameters.require("options.largeNumbersOutput", "text")
    readers = {
        "executeQuery": _read_query,
        "select": _read_select,
        "insert": _read_insert,
        "update": _read_update,
        "upsert": _read_upsert,
        "deleteTable": _read_delete,
    }
    config = parameters.get_choice("operation", "insert", readers)(context)
    if errors := list_query_errors(config["query"], "postgres", has_rows=False):
        raise NotConvertible(f"its query is refused: {errors[0]}")
    config["output"] = _build_output(context, split_statements(config["query"], "postgres"))
    credential = context.declare_credential("postgres", type="postgres")
    connection = ConvertedNode("sql.open", {"credential": credential, "compat": "n8n"})
    return ConvertedNode("sql", {"connection": NodeReference("database", connection), **config})


def _build_output(context: NodeContext, statements: tuple[Statement, ...]) -> str | None:
    """Return the config value `output`, and report how the node's batching differs."""
    parameters = context.parameters
    if any(map(_can_give_rows, statements[:-1])):
        raise NotConvertible("it outputs the rows of a statement that is not the last")
    modes = ("single", "transaction", "independently")
    batching = parameters.require("options.queryBatching", "single", *modes)
    has_one_item = context.node.settings.get("executeOnce") is True
    is_read = all(statement.is_read_only for statement in statements)
    if not (is_read or has_one_item or batching == "independently"):
        context.add_warning(
            "Each item is committed on its own. n8n rolls all items back if one of them fails."
        )
    operation = parameters.peek("operation", "insert")
    if operation in ("update", "upsert", "select") or (is_read and context.version >= 2.3):
        return None
    if operation == "insert" and not parameters.peek("options.skipOnConflict"):
        return None
    if batching != "single" or has_one_item:
        return _ROWS_OR_ITEM_SUCCESS
    if _can_give_rows(statements[-1]):
        context.add_warning(
            "It outputs `{success: true}` if the first item gives no rows. n8n does so only if "
            "no item gives any."
        )
    return _ROWS_OR_SUCCESS


def _can_give_rows(statement: Statement) -> bool:
    return statement.is_read_only or bool(_ROW_CLAUSE.search(statement.masked_text))


def _remove_transaction_control(query: str) -> str:
    """Return `query` without an enclosing `BEGIN` and `COMMIT`, which `sql` adds by itself."""
    statements = split_statements(query, "postgres")
    words = [statement.masked_text.upper().strip(" \t\r\n;") for statement in statements]
    if len(words) > 2 and words[0] in ("BEGIN", "BEGIN TRANSACTION") and words[-1] == "COMMIT":
        return "".join(statement.text for statement in statements[1:-1]).strip()
    return query


def _read_query(context: NodeContext) -> dict[str, Any]:
    query = context.parameters.get("query", "").removeprefix("=")
    params = _read_replacements(context)

    def bind_literal(match: re.Match[str]) -> str:
        if match["bare"]:
            raise NotConvertible("its query interpolates SQL, and not only quoted values")
        if "{{" not in (literal := match["literal"] or ""):
            return match[0]
        is_escaped = "''" in literal[1:-1]
        if is_escaped or _TYPED_LITERAL_PREFIX.search(
            query, max(0, match.start() - 40), match.start()
        ):
            raise NotConvertible("its query has an interpolated literal that cannot be a parameter")
        template = literal[1:-1]
        if (sole := EXPRESSION.match(template)) and sole.end() == len(template):
            template = f"{{{{ String({sole[1].strip()}) }}}}"
        params.append(f"={template}")
        return f"${len(params)}"

    bound = _TOKEN.sub(bind_literal, query)
    if "{{" in bound or re.search(r"\$\d+:[a-z]|'\$\d+'", bound):
        raise NotConvertible("its query formats a parameter as SQL")
    return {"query": _remove_transaction_control(bound), "params": params}


def _read_replacements(context: NodeContext) -> Any:
    """Return the values of `$1`, `$2` and so on."""
    parameters = context.parameters
    text = str(parameters.get("options.queryReplacement", ""))
    if not is_expression(text):
        return quote_literals(
            [part.strip() for part in text.lstrip("=").split(",") if part.strip()]
        )
    expressions = [f"={match[0]}" for match in EXPRESSION.finditer(text)]
    if len(expressions) == 1 and (
        match := re.fullmatch(r"=\{\{\s*(\[.*\])\s*\}\}", expressions[0], re.DOTALL)
    ):
        if "{{" in parameters.peek("query", ""):
            raise NotConvertible("it has both a list of parameters and interpolated values")
        return match[0]
    context.add_warning("Each expression is one parameter. n8n splits its text at commas.")
    return expressions


def _quote_name(name: Any) -> str:
    if not name or is_expression(name):
        raise NotConvertible("the name of a table or a column is missing or computed")
    return '"{}"'.format(str(name).removeprefix("=").replace('"', '""'))


def _read_table(parameters: Parameters) -> str:
    schema, table = parameters.get_locator("schema")[1], parameters.get_locator("table")[1]
    return f"{_quote_name(schema or 'public')}.{_quote_name(table)}"


def _read_output_columns(parameters: Parameters) -> str:
    columns = parameters.get_literal("options.outputColumns") or ["*"]
    return "*" if "*" in columns else ", ".join(map(_quote_name, columns))


def _read_where_clause(parameters: Parameters) -> tuple[str, list[Any]]:
    params, conditions = [], []
    for group in parameters.get_groups("where.values"):
        column, value = _quote_name(group.get("column")), group.get("value", "")
        if (condition := group.get_literal("condition")) in ("IS NULL", "IS NOT NULL"):
            conditions.append(f"{column} {condition}")
        else:
            params.append(value)
            operator = group.get_choice("condition", "equal", _OPERATORS)
            conditions.append(f"{column} {operator} ${len(params)}")
    combinator = parameters.require("combineConditions", "AND", "AND", "OR")
    return f" WHERE {f' {combinator} '.join(conditions)}" if conditions else "", params


def _read_select(context: NodeContext) -> dict[str, Any]:
    parameters = context.parameters
    where_clause, params = _read_where_clause(parameters)
    orders = [
        f"{_quote_name(rule.get('column'))} {rule.require('direction', 'ASC', 'ASC', 'DESC')}"
        for rule in parameters.get_groups("sort.values")
    ]
    query = f"SELECT {_read_output_columns(parameters)} FROM {_read_table(parameters)}"
    query += where_clause
    query += f" ORDER BY {', '.join(orders)}" if orders else ""
    limit = parameters.get_literal("limit", 50)
    query += "" if parameters.get_literal("returnAll", False) else f" LIMIT {int(limit)}"
    return {"query": query, "params": params}


def _read_delete(context: NodeContext) -> dict[str, Any]:
    parameters, table = context.parameters, _read_table(context.parameters)
    parameters.ignore("where", "combineConditions", "restartSequences")
    command = parameters.require("deleteCommand", "truncate", "truncate", "delete", "drop")
    cascade = " CASCADE" if parameters.get_literal("options.cascade") else ""
    if command == "delete":
        where_clause, params = _read_where_clause(parameters)
        return {"query": f"DELETE FROM {table}{where_clause}", "params": params}
    if command == "drop":
        return {"query": f"DROP TABLE IF EXISTS {table}{cascade}"}
    restart = " RESTART IDENTITY" if parameters.get_literal("restartSequences") else ""
    return {"query": f"TRUNCATE TABLE {table}{restart}{cascade}"}


def _read_columns(context: NodeContext) -> tuple[dict[str, str], list[Any]]:
    """Return the placeholder of each column, and the values of the placeholders."""
    parameters = context.parameters
    parameters.require("columns.mappingMode", "defineBelow")
    parameters.ignore("columns")
    if not (values := parameters.peek("columns.value")) or context.version < 2.2:
        raise NotConvertible("its columns are not listed")
    types = {c.get("type") for c in parameters.peek("columns.schema", []) if c.get("id") in values}
    if "array" in types:
        raise NotConvertible("it writes an array column")
    if "object" in types and parameters.peek("operation", "insert") == "insert":
        context.add_warning(
            "Text for a `json` column is stored as the JSON that it spells. n8n stores a string."
        )
    return {name: f"${number}" for number, name in enumerate(values, 1)}, list(values.values())


def _split_columns(parameters: Parameters, columns: dict[str, str]) -> tuple[list[str], list[str]]:
    """Return the names of the matching columns, and those of the columns to update."""
    keys = parameters.peek("columns.matchingColumns", [])
    others = [name for name in columns if name not in keys]
    if not (keys and others) or any(key not in columns for key in keys):
        raise NotConvertible("it lacks a value to match on, or a value to update")
    return keys, others


def _format_equations(names: list[str], columns: dict[str, str], separator: str) -> str:
    return separator.join(f"{_quote_name(name)} = {columns[name]}" for name in names)


def _format_insert(parameters: Parameters, columns: dict[str, str], conflict_clause: str) -> str:
    return (
        f"INSERT INTO {_read_table(parameters)} ({', '.join(map(_quote_name, columns))})\n"
        f"VALUES ({', '.join(columns.values())}){conflict_clause}\n"
        f"RETURNING {_read_output_columns(parameters)}"
    )


def _read_insert(context: NodeContext) -> dict[str, Any]:
    parameters, (columns, params) = context.parameters, _read_columns(context)
    conflict = " ON CONFLICT DO NOTHING" if parameters.get_literal("options.skipOnConflict") else ""
    return {"query": _format_insert(parameters, columns, conflict), "params": params}


def _read_upsert(context: NodeContext) -> dict[str, Any]:
    parameters, (columns, params) = context.parameters, _read_columns(context)
    keys, others = _split_columns(parameters, columns)
    context.add_warning(f"An item whose `{keys[0]}` is empty or 0 is written. n8n fails on it.")
    excluded = {name: f"EXCLUDED.{_quote_name(name)}" for name in others}
    conflict = (
        f"\nON CONFLICT ({', '.join(map(_quote_name, keys))}) "
        f"DO UPDATE SET {_format_equations(others, excluded, ', ')}"
    )
    return {"query": _format_insert(parameters, columns, conflict), "params": params}


def _read_update(context: NodeContext) -> dict[str, Any]:
    parameters, (columns, params) = context.parameters, _read_columns(context)
    keys, others = _split_columns(parameters, columns)
    query = (
        f"UPDATE {_read_table(parameters)} SET {_format_equations(others, columns, ', ')}\n"
        f"WHERE {_format_equations(keys, columns, ' AND ')}\n"
        f"RETURNING {_read_output_columns(parameters)}"
    )
    return {"query": query, "params": params, "require_match": True}


MAPPING = NodeMapping(convert_postgres, 2.6, min_version=2)
