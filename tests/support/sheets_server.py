"""A loopback fake of the Sheets API v4 that validates each request against Google's discovery
document. That document gives paths, parameters and bodies; the behaviour follows the reference."""

import json
import re
from copy import deepcopy
from functools import cache
from importlib.resources import files
from urllib.parse import parse_qsl, unquote, urlsplit

from tests.support.fake_http_server import FakeHttpServer, Response

SPREADSHEET_ID = "spreadsheet-1"
ACCESS_TOKEN = "sheets-access-token"
_TYPES = {"string": (str,), "boolean": (bool,), "integer": (int,), "number": (int, float)}
_A1_RANGE = re.compile(r"'((?:[^']|'')+)'(?:!(\d+):(\d+))?")


@cache
def _load_discovery_document():
    path = files("googleapiclient") / "discovery_cache" / "documents" / "sheets.v4.json"
    return json.loads(path.read_text())


def _iter_methods(resource):
    yield from resource.get("methods", {}).values()
    for child in resource.get("resources", {}).values():
        yield from _iter_methods(child)


def _validate_value(value, schema, path):
    if "$ref" in schema:
        schema = _load_discovery_document()["schemas"][schema["$ref"]]
    if schema["type"] == "object":
        assert type(value) is dict, f"{path} must be an object"
        for key, child in value.items():
            assert key in schema["properties"], f"{path}.{key} is unknown"
            _validate_value(child, schema["properties"][key], f"{path}.{key}")
    elif schema["type"] == "array":
        assert type(value) is list, f"{path} must be an array"
        for child in value:
            _validate_value(child, schema["items"], f"{path}[]")
    elif schema["type"] != "any":
        assert type(value) in _TYPES[schema["type"]], f"{path} must be a {schema['type']}"
        assert value in schema.get("enum", [value]), f"{path} cannot be {value}"


def validate_request(request):
    """Return the discovery method, path parameters and query of `request`, or fail an assertion."""
    document, url = _load_discovery_document(), urlsplit(request.path)
    for method in _iter_methods(document):
        pattern = re.sub(r"\{(\w+)\}", r"(?P<\1>[^/:]+)", f"/{method['path']}")
        if method["httpMethod"] == request.method and (match := re.fullmatch(pattern, url.path)):
            break
    else:
        raise AssertionError(f"no method matches {request.method} {url.path}")
    query, parameters = dict(parse_qsl(url.query)), document["parameters"] | method["parameters"]
    for name, value in query.items():
        assert name in parameters, f"the parameter {name} is unknown"
        assert value in parameters[name].get("enum", [value]), f"{name} cannot be {value}"
    if request.body:
        assert request.headers["content-type"] == "application/json"
        _validate_value(request.json, method["request"], "body")
    return method, {name: unquote(text) for name, text in match.groupdict().items()}, query


class FakeSheetsServer(FakeHttpServer):
    """`sheets` maps a title to rows of cells. A formula cell is a (formula, result) tuple."""

    def __init__(self):
        super().__init__()
        self.sheets = {"Orders": []}
        self.column_count = 26
        self.access_token = ACCESS_TOKEN
        self.write_responses = []
        """Responses that replace those of the next writes, which are then not applied."""
        self.violations = []

    def __exit__(self, *_):
        super().__exit__()
        assert self.violations == []

    def handle_request(self, request):
        if request.path in self.routes:
            return super().handle_request(request)
        self.requests.append(request)
        if request.headers.get("authorization") != f"Bearer {self.access_token}":
            return Response(401, {"error": {"code": 401, "status": "UNAUTHENTICATED"}})
        try:
            method, arguments, query = validate_request(request)
            if arguments["spreadsheetId"] != SPREADSHEET_ID:
                return Response(404, {"error": {"code": 404, "status": "NOT_FOUND"}})
            if request.body and self.write_responses and (failure := self.write_responses.pop(0)):
                return failure
            body = self._call_method(method["id"], arguments, query, request)
            _validate_value(body, method["response"], "response")
        except AssertionError as error:
            self.violations.append(str(error))
            return Response(400, {"error": {"code": 400, "message": str(error)}})
        return Response(200, body)

    def _call_method(self, method_id, arguments, query, request):
        if method_id == "sheets.spreadsheets.get":
            grid = {"columnCount": self.column_count}
            return {
                "sheets": [
                    {"properties": {"sheetId": index, "title": title, "gridProperties": grid}}
                    for index, title in enumerate(self.sheets)
                ]
            }
        if method_id == "sheets.spreadsheets.values.get":
            return self._get_values(arguments["range"], query)
        if method_id == "sheets.spreadsheets.values.batchUpdate":
            assert request.json["valueInputOption"] == "USER_ENTERED"
            for entry in request.json["data"]:
                title, letter, row = re.fullmatch(r"'(.+)'!([A-Z])(\d+)", entry["range"]).groups()
                self._enter_values(title, int(row) - 1, ord(letter) - ord("A"), entry["values"])
            return {"spreadsheetId": SPREADSHEET_ID}
        if method_id == "sheets.spreadsheets.values.append":
            assert query["valueInputOption"] == "USER_ENTERED"
            title, row, _ = _A1_RANGE.fullmatch(arguments["range"]).groups()
            top = max(int(row) - 1, len(_trim_end(map(_trim_end, self.sheets[title]))))
            self._enter_values(title, top, 0, request.json["values"])
            return {"spreadsheetId": SPREADSHEET_ID}
        assert method_id == "sheets.spreadsheets.batchUpdate", f"{method_id} is not implemented"
        sheets = deepcopy(self.sheets)
        for update in request.json["requests"]:
            ((kind, fields),) = update.items()
            self._apply_update(list(sheets.values()), kind, fields)
        self.sheets = sheets
        return {"spreadsheetId": SPREADSHEET_ID}

    def _enter_values(self, title, top, left, values):
        """Write `values` as `USER_ENTERED`, which here parses only integers and formulas."""
        rows = self.sheets[title]
        for row_index, row in enumerate(values, top):
            rows += [[] for _ in range(row_index + 1 - len(rows))]
            for index, value in enumerate(row, left):
                if type(value) is str and value.isdecimal():
                    value = int(value)
                rows[row_index] += [""] * (index + 1 - len(rows[row_index]))
                rows[row_index][index] = (value, 0) if str(value).startswith("=") else value

    def _get_values(self, a1_range, query):
        match = _A1_RANGE.fullmatch(a1_range)
        assert match, f"cannot parse the range {a1_range}"
        rows = self.sheets[match[1].replace("''", "'")]
        rows = rows[int(match[2]) - 1 : int(match[3])] if match[2] else rows
        render = (lambda cell: cell) if query["valueRenderOption"] == "UNFORMATTED_VALUE" else str
        values = _trim_end(
            _trim_end(render(cell[1] if type(cell) is tuple else cell) for cell in row)
            for row in rows
        )
        return {"range": a1_range} | ({"values": values} if values else {})

    def _apply_update(self, sheets, kind, fields):
        if kind == "appendDimension":
            self.column_count += fields["length"]
            return
        assert fields["fields"] == "userEnteredValue"
        if kind == "appendCells":
            rows, left = sheets[fields["sheetId"]], 0
            top = len(_trim_end(map(_trim_end, rows)))
        else:
            assert kind == "updateCells", f"{kind} is not implemented"
            start = fields["start"]
            rows, top, left = sheets[start["sheetId"]], start["rowIndex"], start["columnIndex"]
        for row_index, row in enumerate(fields["rows"], top):
            rows += [[] for _ in range(row_index + 1 - len(rows))]
            for index, cell in enumerate(row["values"], left):
                assert index < self.column_count, "the range exceeds the grid"
                ((value_type, value),) = cell.get("userEnteredValue", {"stringValue": ""}).items()
                rows[row_index] += [""] * (index + 1 - len(rows[row_index]))
                rows[row_index][index] = (value, 0) if value_type == "formulaValue" else value


def _trim_end(values):
    values = list(values)
    while values and values[-1] in ("", []):
        values.pop()
    return values


def configure_project(directory, server):
    """Point the project in `directory` at `server`, with a credential named `google`."""
    (directory / "sheets-token.txt").write_text(ACCESS_TOKEN)
    with (directory / "dejarun.toml").open("a") as file:
        file.write(
            f'\n[sheets]\napi_url = "{server.url}"\nrequests_per_minute = 60000\n'
            '[credentials.google]\ntype = "bearer"\nfile = "sheets-token.txt"\n'
            'hosts = ["127.0.0.1"]\n'
        )
