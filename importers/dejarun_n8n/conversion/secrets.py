"""Finds the secrets that were typed into an n8n workflow, and replaces them with markers.

A secret is recognised by its format, by the name that it is assigned to, or by its position in a
URL or after `Bearer`. Once found, it is replaced wherever it occurs in the workflow.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

from dejarun_n8n.conversion.identifiers import create_slug, make_unique
from dejarun_n8n.mappings.parameters import is_expression
from dejarun_n8n.model import InvalidN8nData, N8nNode, N8nWorkflow

MARKER = re.compile(r"\[secret:(\w+)\]")
MAX_SECRET_COUNT = 1000
_MIN_GLOBAL_LENGTH = 8
"""A shorter secret could be ordinary text elsewhere, so it is replaced only in its own string."""

_TOKEN_FORMATS = (
    r"sk-[\w-]{20,}",  # OpenAI, Anthropic, OpenRouter
    r"[sr]k_(?:live_|test_)?[A-Za-z0-9]{16,}",  # Stripe, ElevenLabs
    r"(?:whsec|gsk|hf|r8|ntn|secret|shp[a-z]{2}|npm|apify_api|lin_api)_[A-Za-z0-9]{20,}",
    r"(?:gh[pousr]|github_pat|dop_v1|sb_secret)_\w{20,}",
    r"(?:glpat|pplx|tvly|xai|xkeysib|nvapi|pat-(?:na|eu)\d)-[\w-]{20,}",
    r"(?:xox[a-z]|xapp)-[A-Za-z0-9-]{10,}",  # Slack
    r"(?:AKIA|ASIA)[A-Z0-9]{16}",  # AWS
    r"AIza[\w-]{30,}|ya29\.[\w.-]{20,}|GOCSPX-[\w-]{20,}",  # Google
    r"SG\.[\w-]{16,}\.[\w-]{16,}",  # SendGrid
    r"pat[A-Za-z0-9]{14}\.[0-9a-f]{32,}",  # Airtable
    r"(?:fc|key)-[0-9a-f]{32}|[0-9a-f]{32}-us\d{1,2}",  # Firecrawl, Mailgun, Mailchimp
    r"EAA[A-Za-z0-9]{60,}",  # Meta
    r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}",  # JWT
)
_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        rf"(?<![\w-])({'|'.join(_TOKEN_FORMATS)})",
        r"(?<!\d)(\d{6,12}:[\w-]{34,})",  # Telegram
        r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----\s*((?:[\w\s+/=\\:,]|-(?!-))+)",
        r"(?<=\w)://[^\s/:@'\"]{0,200}:([^\s/'\"{}]{1,200})@",  # a password in a URL
        r"(?<=\w)://([\w.~%-]{16,200}):?@",  # a token as the user name
        r"hooks\.slack\.com/(?:services|workflows|triggers)/([\w/-]{16,})",
        r"discord(?:app)?\.com/api/(?:v\d+/)?webhooks/\d+/([\w-]{16,})",
        r"(?:hooks\.zapier\.com/hooks/catch|\.office\.com/webhookb2)/([\w@/-]{8,})",
        r"hook\.(?:\w{1,10}\.)?(?:make|integromat)\.com/(\w{16,})",
        r"\s(?:-u|--user)\s+['\"]?[^\s:'\"]{1,100}:([^\s'\"{}$]+)",  # curl
        r"\s--(?:password|passwd|token|secret|api-key) +['\"]?(?![-=])([^\s'\"{}$]+)",
        r"\b(?:mysql\w{0,9}|mariadb|sshpass)\b[^\n;|]{0,200}? -p['\"]?([^\s'\"{}$]+)",
        r"""(?:\bbtoa|Buffer\.from)\(\s*["'`][\w.@+-]{1,100}:(?!//)([^\s"'`{}$]+)["'`]""",
        r"""createHmac\(\s*["'][\w-]+["'],\s*["']([^"'\n]+)["']""",
    )
]
_WORD_START = r"(?:(?<!\w)|(?<= -p))"
_AUTHORIZATION = re.compile(r"\b(?:[Bb]earer|Basic|Token) +([\w.~+/=|:-]{8,})")
_NAME = r"(?<![\w-])(?P<name>[\w-]{1,60})"
_STRING = r"""\\?(?P<quote>["'`])(?P<value>(?:(?!(?P=quote))[^\\\n]){1,4000})\\?(?P=quote)"""
_STRING_WITH_ESCAPES = (
    r"""(?P<quote>["'])(?P<value>(?:(?!(?P=quote))[^\\\n]|\\.){1,4000})(?P=quote)"""
)
_ASSIGNMENTS = [
    re.compile(pattern)
    for pattern in (
        r"(?:^=?|[?&])(?P<name>[\w.-]{1,60})=(?P<value>[^\s&#'\"`{}<>\\$]+)",  # a query or form
        rf"""{_NAME}\\?["'`]?\]?\s{{0,9}}(?::|={{1,3}}|!==?|\|\||\?\?)\s{{0,9}}(?={_STRING})""",
        rf"""{_NAME}["']?\s{{0,9}}[:=]\s{{0,9}}(?={_STRING_WITH_ESCAPES})""",
        rf"(?m)(?:^|[\s;])//[^\n]{{0,80}}?{_NAME}: (?P<value>(?=\S{{0,99}}\d)\S{{6,100}}) *$",
        rf"{_NAME} ?[:=][\w $.?\[\]]{{1,100}}(?:\|\||\?\?) ?{_STRING}",  # a fallback value
        rf"""\(["']{_NAME}["'], ?{_STRING}\)""",  # headers.set('name', 'value')
        rf"<(?:\w{{1,20}}:)?{_NAME}>(?P<value>[^<\n]{{1,4000}})</",
    )
]
_BARE_ASSIGNMENT = re.compile(
    r"(?<![\w-])([\w-]{1,60}(?: (?i:key))?)[*`]{0,2} ?[:=][ *`]{0,4}"
    r"(?=([\w+/=~!@#%^-]{6,4000})(?![(\w]|\.\w))"
)
_STRING_LITERAL = re.compile(r"""(?<![(\[])(["'])([\w+/=.~ -]{8,4000})\1""")
_SECRET_NAME = re.compile(
    r"(?:._?token|secret|password|passwd|passphrase|apikey|authorization|(?:^|_)pwd"
    r"|(?:api|access|app|application|auth|client|consumer|encryption|functions|license|master"
    r"|private|role|secret|service|signing|subscription|webhook)_?key)(?:_?(?:value|\d+))?$"
)
_GENERIC_NAME = re.compile(r"(?:^|_)(?:token|pass|auth|jwt|cookies?|bearer|pat|credentials?)$")
"""Names whose value is a secret unless it is a short word, as in `auth: 'failed'`."""
_AMBIGUOUS_NAME = re.compile(r"(?:^|_)(?:key|sig|signature|appid|code|api|session_?id)$")
"""Names whose value is a secret only if it looks random."""
_NAME_WITH_SPACED_VALUE = re.compile("password|passphrase|cookie|private|authorization|_secret")
_PUBLIC_NAME = re.compile(r"(?:page|next|sync|continuation|cursor|max)_?token|idempotency")
_SCHEME = re.compile(
    r"(?i)^(?:bearer|basic|token|key|bot|apikey|[\w-]{1,30}-(?:key|token)(?= ))(?: +|$)"
)
_NAME_KEYS = ("name", "key", "parameter", "fieldId", "leftValue", "value1")
_VALUE_KEYS = ("value", "stringValue", "fieldValue", "keyValue", "rightValue", "value2")
_NON_SECRET_VALUES = frozenset(
    {"true", "false", "null", "none", "undefined", "string", "include", "omit", "same-origin"}
)


def remove_secrets(workflow: N8nWorkflow) -> tuple[N8nWorkflow, dict[str, str]]:
    """Return `workflow` with markers in place of its secrets, and the marker of each secret."""
    markers: dict[str, str] = {}
    names: set[str] = set()
    nodes = [*workflow.nodes.values(), *workflow.sticky_notes]
    for node in nodes:
        for secret in _find_secrets([node.parameters, node.settings.get("notes")]):
            if secret not in markers:
                if len(markers) == MAX_SECRET_COUNT:
                    message = f"The n8n workflow contains more than {MAX_SECRET_COUNT} secrets."
                    raise InvalidN8nData(message)
                name = make_unique(create_slug(node.name, "node", is_ascii=True), names)
                names.add(name)
                # The suffix makes dejarun refuse to send a request that contains the marker.
                markers[secret] = f"[secret:{name}_secret]"
    if not markers:
        return workflow, markers
    global_secrets = [secret for secret in markers if _is_distinctive(secret)]

    def replace_secrets(text: str, name: str) -> str:
        found = {*_iterate_text_secrets(text, name), *(s for s in global_secrets if s in text)}
        alternatives = [
            re.escape(secret)
            if _is_distinctive(secret)
            else rf"{_WORD_START}{re.escape(secret)}(?!\w)"
            for secret in sorted(found, key=len, reverse=True)
        ]
        return re.sub("|".join(alternatives), lambda m: markers[m[0]], text) if found else text

    def clean_node(node: N8nNode) -> N8nNode:
        notes = _map_strings(node.settings.get("notes"), "", replace_secrets)
        parameters = _map_strings(node.parameters, "", replace_secrets)
        return replace(node, parameters=parameters, settings=node.settings | {"notes": notes})

    cleaned = replace(
        workflow,
        nodes={name: clean_node(node) for name, node in workflow.nodes.items()},
        sticky_notes=[clean_node(note) for note in workflow.sticky_notes],
    )
    return cleaned, markers


def _is_distinctive(secret: str) -> bool:
    return len(secret) >= _MIN_GLOBAL_LENGTH and (len(secret) >= 20 or not secret.isalpha())


def _map_strings(value: Any, name: str, transform: Callable[[str, str], str]) -> Any:
    """Apply `transform` to each string in `value` and the name that the string is assigned to."""
    if isinstance(value, str):
        return transform(value, name)
    if type(value) is int and value > 999 and re.search("(?i)password|secret|api_?key", name):
        replaced = transform(str(value), name)
        return value if replaced == str(value) else replaced
    if isinstance(value, list):
        return [_map_strings(element, "", transform) for element in value]
    if not isinstance(value, dict):
        return value
    label = next((value[key] for key in _NAME_KEYS if isinstance(value.get(key), str)), "value")
    label = label[-200:].rstrip(" }]'\"")  # a condition names its field in an expression
    return {
        key: _map_strings(child, label if key in _VALUE_KEYS else key, transform)
        for key, child in value.items()
    }


def _find_secrets(value: Any) -> list[str]:
    found: list[str] = []

    def collect_secrets(text: str, name: str) -> str:
        found.extend(_iterate_text_secrets(text, name))
        return text

    _map_strings(value, "", collect_secrets)
    return found


def _iterate_text_secrets(text: str, name: str) -> Iterator[str]:
    for pattern in _PATTERNS:
        yield from filter(None, (match[1].strip() for match in pattern.finditer(text)))
    yield from (m[1] for m in _AUTHORIZATION.finditer(text) if _looks_random(m[1], 8))
    assignments = [(name, text.removeprefix("="))]
    if is_expression(text):
        literals = (match[2] for match in _STRING_LITERAL.finditer(text))
        assignments += ((name, literal) for literal in literals if _looks_random(literal, 8))
    for pattern in _ASSIGNMENTS:
        assignments += ((match["name"], match["value"]) for match in pattern.finditer(text))
    for key, value in _BARE_ASSIGNMENT.findall(text):
        # In code, an unquoted value with few digits is a variable.
        if _looks_random(value, 6) and (not name.endswith("Code") or _count_digits(value) > 2):
            assignments.append((key, value))
    for key, value in assignments:
        if secret := _extract_assigned_secret(key, value):
            yield secret


def _extract_assigned_secret(name: str, value: str) -> str | None:
    name = _normalize_name(name)
    is_secret_name, is_generic_name = _SECRET_NAME.search(name), _GENERIC_NAME.search(name)
    if not (is_secret_name or is_generic_name or _AMBIGUOUS_NAME.search(name)):
        return None
    value = value.strip()
    if literal := re.fullmatch(r"""\{\{\s*(["'])([^"']*)\1\s*\}\}""", value):
        value = literal[2]
    value = _SCHEME.sub("", value)
    if (
        _PUBLIC_NAME.search(name)
        or value.lower() in _NON_SECRET_VALUES
        or re.search(r"\{\{|\$\{|^https?://|^\$\w+$", value)
        or not any(character.isalnum() for character in value)
    ):
        return None
    if " " in value and not _NAME_WITH_SPACED_VALUE.search(name):
        return None
    if is_secret_name:
        return value
    if is_generic_name:
        return value if len(value) >= (10 if value.isalpha() else 6) else None
    return value if _looks_random(value, 16) and re.fullmatch(r"[\w+/=%:.-]+", value) else None


@lru_cache(maxsize=4096)
def _normalize_name(name: str) -> str:
    """Return `name` in snake case."""
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", name[-200:]).lower().strip("_")


def _count_digits(value: str) -> int:
    return sum(character.isdigit() for character in value)


def _looks_random(value: str, min_length: int) -> bool:
    """Return whether `value` mixes letters with digits, or has many changes of case."""
    if len(value) < min_length:
        return False
    has_digits = re.search(r"\d", value) and re.search(r"[A-Za-z]", value)
    return bool(has_digits) or len(re.findall(r"[a-z][A-Z]", value)) * 5 >= len(value)
