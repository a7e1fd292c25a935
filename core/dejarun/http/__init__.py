"""The HTTP client of every node and module. Importing it loads aiohttp, so do that on first use."""

from dejarun.http.client import send_request
from dejarun.http.compression import DecompressionError, decompress_body
from dejarun.http.content import decode_body, parse_disposition
from dejarun.http.downloads import download_document, parse_server_url
from dejarun.http.messages import (
    HttpResponse,
    Request,
    create_status_error,
    parse_url,
    validate_request,
)
from dejarun.http.network import select_proxy, select_ssl_context

__all__ = [
    "DecompressionError",
    "HttpResponse",
    "Request",
    "create_status_error",
    "decode_body",
    "decompress_body",
    "download_document",
    "parse_disposition",
    "parse_server_url",
    "parse_url",
    "select_proxy",
    "select_ssl_context",
    "send_request",
    "validate_request",
]
