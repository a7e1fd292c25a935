"""The declaration in `dejarun.toml` for each of n8n's credential types."""

from __future__ import annotations

import re
from typing import Any

from dejarun_n8n.mappings.base import CredentialReference, NodeContext, NotConvertible

FILL_IN = "FILL_IN"
"""The value of a key that only n8n's credential store has."""
GOOGLE_HOSTS = ["*.googleapis.com"]

_URL_HOST = re.compile(r"=?\s*(https?)://([\w.-]+(?::\d+)?)(?:[/?#]|\s*$)")
_GOOGLE_SCOPES = {
    "googleOAuth2Api": None,
    "gmailOAuth2": "gmail.modify",
    "googleAnalyticsOAuth2": "analytics",
    "googleBigQueryOAuth2Api": "bigquery",
    "googleCalendarOAuth2Api": "calendar",
    "googleDocsOAuth2Api": "documents drive",
    "googleDriveOAuth2Api": "drive",
    "googleSheetsOAuth2Api": "spreadsheets drive.file",
    "googleSlidesOAuth2Api": "presentations drive.file",
    "googleTasksOAuth2Api": "tasks",
    "youTubeOAuth2Api": "youtube youtube.force-ssl youtube.upload",
}
_BEARER_TYPES = """
    httpBearerAuth airtableTokenApi apifyApi asanaApi calendlyApi cloudflareApi cohereApi
    deepSeekApi groqApi hubspotAppToken huggingFaceApi intercomApi jinaAiApi mistralCloudApi
    mattermostApi mondayComApi notionApi openAiApi openRouterApi perplexityApi sendGridApi slackApi
    strapiTokenApi stripeApi todoistApi typeformApi webflowApi whatsAppApi xAiApi
"""
_BASIC_TYPES = "httpBasicAuth jiraSoftwareCloudApi twilioApi wooCommerceApi wordpressApi zendeskApi"
_HEADERS = {
    "httpHeaderAuth": FILL_IN,
    "anthropicApi": "x-api-key",
    "clickUpApi": "Authorization",
    "discordBotApi": "Authorization: Bot ",
    "githubApi": "Authorization: token ",
    "gitlabApi": "Private-Token",
    "linearApi": "Authorization",
    "mailchimpApi": "Authorization: apikey ",
    "n8nApi": "X-N8N-API-KEY",
    "pineconeApi": "Api-Key",
    "qdrantApi": "api-key",
    "sendInBlueApi": "api-key",
    "shopifyAccessTokenApi": "X-Shopify-Access-Token",
}
"""For each type: the header, followed by any prefix of the value."""
_QUERY_PARAMETERS = {
    "httpQueryAuth": FILL_IN,
    "facebookGraphApi": "access_token",
    "googlePalmApi": "key",
    "pipedriveApi": "api_token",
    "serpApi": "api_key",
}


def declare_http_credential(
    context: NodeContext, n8n_type: str, hosts: list[str], google_scope: str | None = None
) -> CredentialReference:
    """Declare the node's credential of type `n8n_type`, which may be sent to `hosts`."""
    return declare_credential(context, n8n_type, **_build_keys(n8n_type, google_scope), hosts=hosts)


def declare_credential(context: NodeContext, n8n_type: str, **keys: Any) -> CredentialReference:
    """Declare a credential, and report the `keys` that the user must fill in."""
    reference = context.declare_credential(n8n_type, **keys)
    if missing := [
        f"`{key}`" for key, value in keys.items() if FILL_IN in str(value) or value == []
    ]:
        context.add_warning(
            f"Fill in {', '.join(missing)} of the credential {reference.label!r} in dejarun.toml."
        )
    return reference


def declare_google_credential(context: NodeContext, oauth_type: str) -> CredentialReference:
    """Declare the credential that the parameter `authentication` of a Google node selects."""
    choices = {"oAuth2": oauth_type, "serviceAccount": "googleApi"}
    n8n_type = context.parameters.get_choice("authentication", "oAuth2", choices)
    return declare_http_credential(context, n8n_type, GOOGLE_HOSTS, _GOOGLE_SCOPES[oauth_type])


def find_hosts(url: Any) -> list[str]:
    """Return the entry of `hosts` for the config value `url`, or none if its host is computed."""
    match = _URL_HOST.match(str(url))
    return [] if not match else [match[2] if match[1] == "https" else f"http://{match[2]}"]


def _build_keys(n8n_type: str, google_scope: str | None) -> dict[str, Any]:
    if n8n_type in _BEARER_TYPES.split():
        return {"type": "bearer"}
    if n8n_type in _BASIC_TYPES.split():
        return {"type": "basic", "username": FILL_IN}
    if n8n_type in _HEADERS:
        header, _, prefix = _HEADERS[n8n_type].partition(": ")
        return {"type": "header", "header": header} | ({"prefix": prefix} if prefix else {})
    if n8n_type in _QUERY_PARAMETERS:
        return {"type": "query", "param": _QUERY_PARAMETERS[n8n_type]}
    names = (google_scope or _GOOGLE_SCOPES.get(n8n_type) or "").split()
    scope = " ".join(f"https://www.googleapis.com/auth/{name}" for name in names) or FILL_IN
    if n8n_type == "googleApi":
        return {"type": "google", "scope": scope}
    keys = {"type": "oauth2", "grant": "refresh_token", "client_id": FILL_IN}
    if n8n_type in _GOOGLE_SCOPES:
        return keys | {
            "client_secret_env": "GOOGLE_CLIENT_SECRET",
            "authorize_url": "https://accounts.google.com/o/oauth2/v2/auth",
            "token_url": "https://oauth2.googleapis.com/token",
            "scope": scope,
        }
    if match := re.fullmatch(r"(\w*?)[oO]Auth2(?:Api)?", n8n_type):
        return keys | {
            "client_secret_env": f"{match[1].upper() or 'OAUTH2'}_CLIENT_SECRET",
            "authorize_url": f"https://{FILL_IN}.invalid/authorize",
            "token_url": f"https://{FILL_IN}.invalid/token",
        }
    raise NotConvertible(f"the credential type `{n8n_type}` has no equivalent")
