"""Implements a module's `fetch` with the core's HTTP client, which applies credentials by name."""

from __future__ import annotations

from base64 import b64decode, b64encode
from typing import TYPE_CHECKING

from dejarun import http
from dejarun.common.errors import NodeError
from dejarun.common.items import Json

if TYPE_CHECKING:
    from dejarun.engine.context import StepExecution
    from dejarun.nodes.context import Perform

_SECRET_IN_BINARY_BODY = "The binary response holds a secret, and masking it would corrupt it."


class WriteRejected(NodeError):
    """Raised when the server refuses a module's write request.

    The ledger marks the write as refused, and the module still receives the response, `reply`.
    """

    def __init__(self, reply: Json) -> None:
        super().__init__(f"The server answered {reply['status']}.", kind="http-status")
        self.reply = reply


def prepare_fetch(step: StepExecution, arguments: Json, writes: bool) -> Perform:
    """Validate the `fetch` call `arguments`, and return the function that sends the request."""
    text, binary = arguments.get("body"), arguments.get("base64")
    request = http.Request(
        arguments["method"],
        arguments["url"],
        headers=arguments.get("headers", {}),
        body=b64decode(binary) if binary else None if text is None else text.encode(),
        credential=arguments.get("credential"),
    )
    http.validate_request(step.services, request)

    async def send_request() -> Json:
        response = await http.send_request(step.services, request, writes=writes)
        if response.warning:
            step.warn(response.warning)
        reply = {
            "status": response.status,
            "statusText": response.reason,
            "url": response.url,
            "headers": response.headers,
            "fault": response.read_error,
        }
        try:
            reply["text"] = response.body.decode()
        except UnicodeDecodeError:
            if step.services.secrets.mask_bytes(response.body) == response.body:
                reply["base64"] = b64encode(response.body).decode()
            elif writes:  # the write is done, so its reply must be recorded
                reply |= {"text": "", "fault": _SECRET_IN_BINARY_BODY}
            else:
                raise NodeError(_SECRET_IN_BINARY_BODY, kind="marker", retryable=False) from None
        if writes and response.is_refusal:
            raise WriteRejected(reply)
        return reply

    return send_request


def describe_credential(step: StepExecution, name: str) -> Json:
    credential = step.services.secrets.get_credential(name)
    return {"name": name, "type": credential.type, "hosts": list(credential.hosts)}
