"""Google Calendar's operations that create, list and delete events, as requests to its API."""

from __future__ import annotations

from typing import Any
from urllib.parse import quote, unquote

from dejarun_n8n.mappings.base import (
    ConvertedNode,
    NodeContext,
    NodeMapping,
    NotConvertible,
    is_expression,
)
from dejarun_n8n.mappings.core.operands import format_operand
from dejarun_n8n.mappings.services.credentials import FILL_IN, declare_google_credential
from dejarun_n8n.mappings.templates import join_templates, remove_empty

_EVENT_FIELDS = {
    **{name: name for name in ("summary", "description", "location", "visibility", "id")},
    "color": "colorId",
    "showMeAs": "transparency",
}


def convert_calendar(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    parameters.require("resource", "event")
    _, calendar = parameters.get_locator("calendar")
    if is_expression(calendar):
        calendar = f"={{{{ encodeURIComponent(decodeURIComponent({format_operand(calendar)})) }}}}"
    elif not (calendar := quote(unquote(calendar.removeprefix("=")), safe="")):
        context.add_warning(f"It names no calendar. Replace `{FILL_IN}`.")
        calendar = FILL_IN
    url = join_templates("https://www.googleapis.com/calendar/v3/calendars/", calendar, "/events")
    readers = {"create": _read_creation, "getAll": _read_listing, "delete": _read_deletion}
    config = parameters.get_choice("operation", "create", readers)(context, url)
    credential = declare_google_credential(context, "googleCalendarOAuth2Api")
    return ConvertedNode("http", config | {"credential": credential})


def _format_time(value: Any) -> str:
    """Return the config value for the time `value` in UTC. Plain text is in the workflow's zone."""
    if value in ("", "="):
        raise NotConvertible("a start or an end is empty")
    date = f"$parseDate({format_operand(value)}, {{ textZone: 'default' }})"
    return f"={{{{ {date}.toUTC().startOf('second').toISO({{ suppressMilliseconds: true }}) }}}}"


def _read_creation(context: NodeContext, url: str) -> dict[str, Any]:
    parameters = context.parameters
    parameters.require("useDefaultReminders", True)
    fields = parameters.get_group("additionalFields")
    fields.require("allday", "no")
    defaults = {"start": "={{ $now }}", "end": "={{ $now.plus(1, 'hour') }}"}
    body: dict[str, Any] = {
        key: {
            "dateTime": _format_time(parameters.get(key, value if context.version >= 1.3 else "")),
            "timeZone": "={{ $now.zoneName }}",
        }
        for key, value in defaults.items()
    }
    body |= remove_empty({name: fields.get(key) for key, name in _EVENT_FIELDS.items()})
    if attendees := fields.get("attendees"):
        if not isinstance(attendees, list):
            raise NotConvertible("`attendees` is not a list")
        lists = ", ".join(map(format_operand, attendees))
        body["attendees"] = (
            f"={{{{ [{lists}].join().split(',').map(text => ({{ email: text.trim() }})) }}}}"
        )
    query = remove_empty({"sendUpdates": fields.get("sendUpdates")})
    return {"method": "POST", "url": url, "query": query, "json": body}


def _read_listing(context: NodeContext, url: str) -> dict[str, Any]:
    parameters = context.parameters
    if context.version < 1.3:
        raise NotConvertible("this version computes the next occurrence of a recurring event")
    parameters.require("options.recurringEventHandling", "expand")
    defaults = {"timeMin": "={{ $now }}", "timeMax": "={{ $now.plus({ week: 1 }) }}"}
    times = remove_empty({key: parameters.get(key, value) for key, value in defaults.items()})
    query: dict[str, Any] = {key: _format_time(value) for key, value in times.items()}
    query |= remove_empty(
        {
            "singleEvents": True,
            "orderBy": parameters.get("options.orderBy"),
            "q": parameters.get("options.query"),
        }
    )
    config = {"url": url, "query": query, "output": "={{ $response.body.items }}"}
    limit = parameters.get("limit", 50)
    if parameters.get_literal("returnAll", False):
        next_page = {"pageToken": "={{ $response.body.nextPageToken ?? null }}"}
        return config | {"pages": {"query": next_page}}
    query["maxResults"] = limit
    return config


def _read_deletion(context: NodeContext, url: str) -> dict[str, Any]:
    context.parameters.ignore("options.sendUpdates")  # n8n does not send it
    url = join_templates(url, "/", context.parameters.get("eventId") or FILL_IN)
    return {"method": "DELETE", "url": url, "output": {"success": True}}


MAPPING = NodeMapping(convert_calendar, 1.3)
