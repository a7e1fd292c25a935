"""A rate-limited client for Slack's Web API."""

import asyncio
from collections import defaultdict
from typing import Any

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse
from slack_sdk.webhook.async_client import AsyncWebhookClient

from dejarun.nodes import RateLimiter
from dejarun_bot.slack.routes import Router
from dejarun_nodes.slack import APP_NAME, CHANNEL_GAP, get_channel_error_hint

_TIMEOUT_SECONDS = 30
# Per method: (seconds between calls, burst size), slightly below the limit of its rate tier.
_RATE_LIMITS = {
    "chat.postMessage": (0.25, 4),
    "chat.update": (1.25, 1),
    "chat.postEphemeral": (0.7, 10),
    "views.open": (0.7, 10),
    "views.publish": (0.7, 10),
    "views.update": (0.7, 10),
}
_TRANSIENT_ERROR_CODES = {
    "unreachable",
    "internal_error",
    "fatal_error",
    "service_unavailable",
    "request_timeout",
}


class SlackError(Exception):
    """A Slack call that failed. `code` is Slack's error code, or `UNREACHABLE`."""

    UNREACHABLE = "unreachable"

    def __init__(self, code: str, detail: str = "", *, advice: str | None = None) -> None:
        super().__init__(f"{code} ({detail})" if detail else code)
        self.code = code
        self.advice = advice
        self.is_transient = code in _TRANSIENT_ERROR_CODES


class SlackApi:
    def __init__(
        self,
        session: aiohttp.ClientSession,
        url: str,
        token: str,
        router: Router,
        *,
        app_name: str = APP_NAME,
        second: float = 1.0,
    ) -> None:
        """Create a client. `second` scales all rate limits, for a fake server's faster clock."""
        self.second = second
        self._app_name = app_name
        self._session = session
        self._router = router
        # No retry handlers: the SDK's default posts again when only the response was lost.
        self._client = AsyncWebClient(token, base_url=url, session=session, retry_handlers=[])
        self._client.proxy, self._client.ssl = router(url)
        self._method_limiters = defaultdict[str, RateLimiter](RateLimiter)
        self._channel_limiters = defaultdict[str, RateLimiter](RateLimiter)
        # Delay the first post: the previous bot process may have posted just before a restart.
        self._startup_limiter = RateLimiter()
        self._startup_limiter.block_for(CHANNEL_GAP * second)

    def get_time(self) -> float:
        return asyncio.get_running_loop().time() / self.second

    async def acquire_rate_limit(self, method: str, channel: str = "") -> None:
        """Wait until the rate limits of `method` and `channel` allow one `send_request` call."""
        if method == "chat.postMessage":
            await self._startup_limiter.wait_for_slot(0)
            await self._channel_limiters[channel].wait_for_slot(CHANNEL_GAP * self.second)
        interval, burst = _RATE_LIMITS.get(method, (0, 1))
        await self._method_limiters[method].wait_for_slot(interval * self.second, burst)

    async def send_request(
        self, method: str, rate_key: str, /, **arguments: Any
    ) -> AsyncSlackResponse:
        """Send one request. The caller first awaits `acquire_rate_limit(method, rate_key)`."""
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                return await self._client.api_call(method, json=arguments)
        except SlackApiError as error:
            raise self._convert_error(method, error) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise SlackError(SlackError.UNREACHABLE, str(error) or "timed out") from None
        finally:
            if method == "chat.postMessage":
                # Measure the interval from the response, because a slow request arrives late.
                self._channel_limiters[rate_key].block_for(CHANNEL_GAP * self.second)

    async def call_method(self, method: str, **arguments: Any) -> AsyncSlackResponse:
        """Call `method` within its rate limit, retrying while Slack returns `ratelimited`."""
        rate_key = arguments.get("channel", "")
        while True:
            await self.acquire_rate_limit(method, rate_key)
            try:
                return await self.send_request(method, rate_key, **arguments)
            except SlackError as error:
                if error.code != "ratelimited":
                    raise

    async def post_to_response_url(self, response_url: str, body: dict[str, Any]) -> None:
        client = AsyncWebhookClient(response_url, session=self._session, retry_handlers=[])
        client.proxy, client.ssl = self._router(response_url)
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                response = await client.send_dict(body)
        except (aiohttp.ClientError, TimeoutError) as error:
            # The error's text would contain `response_url`, which lets anyone post.
            raise SlackError(SlackError.UNREACHABLE, type(error).__name__) from None
        if response.status_code != 200:
            raise SlackError(f"http_{response.status_code}", str(response.body)[:80])

    async def probe_socket(self, url: str) -> None:
        """Open the Socket Mode `url`, wait for Slack's `hello`, and close the connection."""
        proxy, ssl = self._router(url)
        try:
            async with (
                asyncio.timeout(_TIMEOUT_SECONDS),
                self._session.ws_connect(url, proxy=proxy, ssl=ssl or True) as socket,
            ):
                message = await socket.receive_json()
        except (aiohttp.ClientError, TimeoutError, TypeError, ValueError) as error:
            # The error's text would contain `url`, whose ticket is a credential.
            status = getattr(error, "status", None)
            detail = f"HTTP {status}" if status else type(error).__name__
            raise SlackError(SlackError.UNREACHABLE, detail) from None
        if not isinstance(message, dict) or message.get("type") != "hello":
            raise SlackError(SlackError.UNREACHABLE, "the first message is not `hello`")

    def _convert_error(self, method: str, error: SlackApiError) -> SlackError:
        response = error.response
        if not isinstance(response, AsyncSlackResponse):
            return SlackError(SlackError.UNREACHABLE, "the reply is not JSON")
        if response.status_code == 429:
            retry_after = str(response.headers.get("Retry-After", ""))
            self._method_limiters[method].block_for(
                (int(retry_after) if retry_after.isdecimal() else 30) * self.second
            )
            return SlackError("ratelimited")
        if isinstance(response.data, dict) and response.data.get("error"):
            code = str(response.data["error"])
            advice = get_channel_error_hint(code, self._app_name) or _ADVICE.get(code)
            return SlackError(code, advice=advice)
        return SlackError(SlackError.UNREACHABLE, f"HTTP {response.status_code}")


_REINSTALL_ADVICE = "reinstall the app and copy the token again"
_ADVICE = {
    "messages_tab_disabled": "direct messages are off: enable the Messages Tab under App Home",
    "restricted_action": "the channel's settings do not let the bot post",
    "missing_scope": "the token lacks a scope: compare the app with `dejarun bot --manifest`",
    "invalid_auth": f"Slack does not know the token: {_REINSTALL_ADVICE}",
    "token_revoked": f"the token was revoked: {_REINSTALL_ADVICE}",
    "token_expired": f"the token has expired: {_REINSTALL_ADVICE}",
    "account_inactive": f"the app was removed: {_REINSTALL_ADVICE}",
    "not_allowed_token_type": "this is the wrong kind of token",
}


def format_slack_error(error: SlackError) -> str:
    return f"{error.advice} ({error.code})" if error.advice else str(error)
