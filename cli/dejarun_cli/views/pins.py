"""Report the results of pinned tests as text and as JUnit XML."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from dejarun import Project, format_path
from dejarun.pins import PinResult
from dejarun_cli.terminal import escape_control_characters, print_line
from dejarun_cli.views.errors import read_failure_line, show_failure
from dejarun_cli.views.values import format_value_preview, show_changes, show_step_messages

_STYLES = {"passed": "green", "updated": "yellow", "failed": "red", "unreadable": "red"}
_INVALID_XML_CHARACTERS = re.compile("[\ufffe\uffff]")


def show_result(project: Project, result: PinResult) -> None:
    print_line((result.status.ljust(11), _STYLES[result.status]), result.file)
    if result.error:
        show_failure(result.error, read_failure_line(project, result.error))
    elif result.message:
        print_line(result.message)
    show_changes(result.changes)
    show_step_messages([], [], result.notes)


def show_totals(results: Sequence[PinResult]) -> None:
    counts = Counter[str](result.status for result in results)
    print_line(", ".join(f"{counts[status]:,} {status}" for status in _STYLES if counts[status]))


def render_junit_xml(results: Sequence[PinResult]) -> bytes:
    counts = Counter[str](result.status for result in results)
    totals = {
        "tests": str(len(results)),
        "failures": str(counts["failed"]),
        "errors": str(counts["unreadable"]),
        "time": f"{sum(result.seconds for result in results):.3f}",
    }
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", {"name": "dejarun", **totals})
    for result in results:
        name, group = _sanitize_xml_text(result.file), _sanitize_xml_text(result.workflow or "pins")
        attributes = {
            "name": name,
            "classname": group,
            "file": name,
            "time": f"{result.seconds:.3f}",
        }
        case = SubElement(suite, "testcase", attributes)
        if not result.ok:
            message = _sanitize_xml_text(result.message or "")
            lines = [
                f"{format_path(c.path)}: {c.kind}; expected"
                f" {format_value_preview(c.before)}, got {format_value_preview(c.after)}"
                for c in result.changes
            ]
            tag = "failure" if result.status == "failed" else "error"
            SubElement(case, tag, message=message).text = _sanitize_xml_text(
                "\n".join([message, *lines])
            )
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


def _sanitize_xml_text(text: str) -> str:
    """Escape or replace the characters of `text` that XML cannot represent."""
    return _INVALID_XML_CHARACTERS.sub("\ufffd", escape_control_characters(text))
