"""Removes secrets from the data of an execution before it is stored."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from dejarun.common.items import Json, decode_json, encode_json
from dejarun.secrets.headers import is_secret_request_header
from dejarun.secrets.masking import Masker, format_marker
from dejarun_n8n.conversion.result import Conversion
from dejarun_n8n.conversion.secrets import MARKER
from dejarun_n8n.executions.format import Execution
from dejarun_n8n.model import MAIN

_MIN_GLOBAL_LENGTH = 8
"""A shorter secret could be a part of other text, so it is replaced only between delimiters."""
_STANDARD_HEADER = re.compile(
    r"host|accept(-.*)?|content-.*|user-agent|connection|origin|x-forwarded-.*|x-real-ip"
)


class Redactor:
    """Masks the project's secrets, those of node parameters and those of incoming requests."""

    def __init__(
        self, execution: Execution, conversion: Conversion, project_masker: Masker
    ) -> None:
        """Collect the secrets of `execution`, and replace its secret headers in place."""
        self._project_masker = project_masker
        self._masker = Masker()
        self._short_patterns: list[tuple[re.Pattern[bytes], bytes]] = []
        for value, marker in conversion.secrets.items():
            self._add_parameter_secret(value, marker)
        if execution.data and execution.data.resume_token:
            self._masker.add_secret("resume_token", execution.data.resume_token)
        for headers, has_custom_header in _iter_request_headers(execution, conversion):
            headers.update(self.mask_headers(headers, has_custom_header=has_custom_header))

    def mask_json(self, value: Json) -> Json:
        value = self._project_masker.mask_json(self._masker.mask_json(value))
        if not self._short_patterns:
            return value
        masked = data = encode_json(value)
        for pattern, marker in self._short_patterns:
            masked = pattern.sub(marker, masked)
        return value if masked == data else decode_json(masked)

    def mask_bytes(self, data: bytes) -> bytes:
        return self._project_masker.mask_bytes(self._masker.mask_bytes(data))

    def mask_headers(
        self, headers: Mapping[str, Json], *, has_custom_header: bool = False
    ) -> dict[str, Json]:
        """Return `headers` with markers for the secret ones, whose values become secrets.

        With `has_custom_header`, the name of the secret header is unknown, so every header that
        is not standard is replaced.
        """
        masked = dict(headers)
        for name, value in headers.items():
            lower_name, text = name.lower(), str(value)
            is_secret = is_secret_request_header(lower_name)
            if not (
                is_secret or (has_custom_header and not _STANDARD_HEADER.fullmatch(lower_name))
            ):
                continue
            scheme, _, token = text.rpartition(" ")
            if " " not in scheme and MARKER.fullmatch(self.mask_json(token)):
                continue  # a condition may compare it with the marker of a parameter
            masked[name] = format_marker(lower_name)
            for secret in (text, token):
                if len(secret) >= _MIN_GLOBAL_LENGTH:
                    self._masker.add_secret(lower_name, secret)
        return masked

    def _add_parameter_secret(self, value: str, marker: str) -> None:
        if len(value) >= _MIN_GLOBAL_LENGTH:
            self._masker.add_secret(marker.partition(":")[2].removesuffix("]"), value)
        else:
            literal = re.escape(encode_json(value)[1:-1])
            pattern = re.compile(rb'(?:(?<=["= ])|(?<=\w:))%b(?=["&@\\])(?!":)' % literal)
            self._short_patterns.append((pattern, marker.encode()))


def _iter_request_headers(
    execution: Execution, conversion: Conversion
) -> Iterator[tuple[dict[str, Json], bool]]:
    """Yield the headers of each incoming request, and whether a custom header authenticated it."""
    for name, tasks in (execution.result.run_data or {}).items():
        if (node := conversion.source.nodes.get(name)) is None:
            continue
        settings = [node.parameters.get(k) for k in ("authentication", "incomingAuthentication")]
        for task in filter(None, tasks or ()):
            if any(task.source or ()) and node.parameters.get("resume") not in ("webhook", "form"):
                continue
            for items in (task.data or {}).get(MAIN) or ():
                for item in filter(None, items or ()):
                    if isinstance(item.json, dict) and isinstance(item.json.get("headers"), dict):
                        yield item.json["headers"], "headerAuth" in settings
