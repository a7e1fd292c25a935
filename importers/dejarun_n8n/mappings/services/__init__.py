"""Mappings of the n8n nodes that use files, formats and outside services."""

from dejarun_n8n.mappings.base import MappingTable
from dejarun_n8n.mappings.services import (
    airtable,
    drive,
    facebook,
    files,
    google_calendar,
    google_docs,
    http,
    http_legacy,
    mail,
    markup,
    messaging,
    postgres,
    sheets,
    slack,
    supabase,
    telegram,
    triggers,
)
from dejarun_n8n.mappings.services.models import agent, chains, vendors

_BASE: MappingTable = {
    "httpRequest": [http_legacy.MAPPING, http.MAPPING],
    "googleSheets": sheets.MAPPING,
    "googleDrive": drive.MAPPING,
    "googleCalendar": google_calendar.MAPPING,
    "googleDocs": google_docs.MAPPING,
    "supabase": supabase.MAPPING,
    "facebookGraphApi": facebook.MAPPING,
    "airtable": airtable.MAPPING,
    "postgres": postgres.MAPPING,
    "emailSend": mail.EMAIL_SEND,
    "gmail": mail.GMAIL,
    "slack": slack.MAPPING,
    "telegram": telegram.MAPPING,
    "telegramTrigger": triggers.TELEGRAM,
    "formTrigger": triggers.FORM,
    "form": triggers.FORM_ENDING,
    "whatsApp": messaging.WHATSAPP,
    "twilio": messaging.TWILIO,
    "discord": messaging.DISCORD,
    "mattermost": messaging.MATTERMOST,
    "twitter": messaging.TWITTER,
    "readWriteFile": files.READ_WRITE_FILE,
    "readBinaryFile": files.READ_BINARY_FILE,
    "writeBinaryFile": files.WRITE_BINARY_FILE,
    "extractFromFile": files.EXTRACT_FROM_FILE,
    "convertToFile": files.CONVERT_TO_FILE,
    "spreadsheetFile": files.SPREADSHEET_FILE,
    "html": markup.HTML,
    "htmlExtract": markup.HTML_EXTRACT,
    "markdown": markup.MARKDOWN,
    "xml": markup.XML,
    "rssFeedRead": markup.RSS,
}
_LANGCHAIN: MappingTable = {
    "agent": agent.MAPPING,
    "chatTrigger": triggers.CHAT,
    "chainLlm": chains.CHAIN,
    "informationExtractor": chains.EXTRACTOR,
    "textClassifier": chains.CLASSIFIER,
    "openAi": vendors.OPENAI_NODE,
    "anthropic": vendors.ANTHROPIC_NODE,
    "googleGemini": vendors.GEMINI_NODE,
}

MAPPINGS: MappingTable = {
    **{f"n8n-nodes-base.{name}": mapping for name, mapping in _BASE.items()},
    **{f"@n8n/n8n-nodes-langchain.{name}": mapping for name, mapping in _LANGCHAIN.items()},
}
