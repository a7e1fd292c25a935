"""The Socket Mode connection, which acknowledges interactions and passes them to a callback.

It runs in its own thread and event loop, so that an acknowledgement is never delayed by a re-run or
by a server in the same process.
"""

import asyncio
import contextlib
import json
import logging
import re
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any, Literal

from slack_bolt.adapter.socket_mode.aiohttp import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncAck, AsyncApp
from slack_bolt.authorization import AuthorizeResult
from slack_sdk.socket_mode.aiohttp import SocketModeClient
from slack_sdk.web.async_client import AsyncWebClient

from dejarun_bot.slack.routes import Router

log = logging.getLogger(__name__)

_MATCH_ALL = re.compile(".*")
_VALIDATION_TIMEOUT_SECONDS = 2.5  # Slack waits three seconds for an acknowledgement
_PING_SECONDS = 5
_RECONNECT_TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class Interaction:
    """A click, a slash command, a submitted modal, or the opening of the App Home tab."""

    kind: Literal["click", "command", "submit", "home"]
    user: str
    channel: str
    trigger: str
    response_url: str
    action: str = ""
    value: str = ""
    """A button's value, a menu's or a modal's context, or the text of a command."""
    input_values: dict[str, str] = field(default_factory=dict)
    """A menu's choice, by action, or the fields of a modal."""
    is_from_ephemeral_message: bool = False
    is_from_home: bool = False
    """A click in the App Home tab has neither a channel nor a `response_url`."""

    def encode_modal_state(self, value: str) -> str:
        """Encode `value` with the channel and `response_url`, which a modal submission lacks."""
        return json.dumps([self.channel, self.response_url, value])


def _parse_click(body: dict[str, Any]) -> Interaction:
    action = body["actions"][0]
    selected_option = action.get("selected_option")
    return Interaction(
        "click",
        body["user"]["id"],
        (body.get("channel") or {}).get("id", ""),
        body["trigger_id"],
        body.get("response_url", ""),
        action["action_id"],
        action["block_id"] if selected_option else action.get("value", ""),
        {action["action_id"]: selected_option["value"]} if selected_option else {},
        bool(body.get("container", {}).get("is_ephemeral")),
        body.get("view", {}).get("type") == "home",
    )


def _parse_command(body: dict[str, Any]) -> Interaction:
    return Interaction(
        "command",
        body["user_id"],
        body["channel_id"],
        body["trigger_id"],
        body["response_url"],
        value=body.get("text", ""),
    )


def _parse_submission(body: dict[str, Any]) -> Interaction:
    view = body["view"]
    channel, response_url, value = json.loads(view["private_metadata"])
    input_values = {
        name: fields[name]["value"] or "" for name, fields in view["state"]["values"].items()
    }
    return Interaction(
        "submit",
        body["user"]["id"],
        channel,
        body["trigger_id"],
        response_url,
        view["callback_id"],
        value,
        input_values,
    )


def _strip_traceback(record: logging.LogRecord) -> bool:
    record.exc_info = None
    return True


_sdk_log = logging.getLogger(f"{__name__}.sdk")
_sdk_log.setLevel(logging.ERROR)
_sdk_log.addFilter(_strip_traceback)


class Gateway:
    def __init__(
        self,
        api_url: str,
        app_token: str,
        router: Router,
        on_interaction: Callable[[Interaction], None],
        validate: Callable[[Interaction], Coroutine[Any, Any, dict[str, str]]],
        *,
        second: float = 1.0,
    ) -> None:
        """Create a gateway that calls `on_interaction` and `validate` on the current event loop."""
        self._api_url = api_url
        self._app_token = app_token
        self._router = router
        self._on_interaction = on_interaction
        self._validate = validate
        self._second = second
        self._main_loop = asyncio.get_running_loop()

    async def run(self) -> None:
        """Maintain the Socket Mode connection until the calling task is cancelled."""
        loop = asyncio.new_event_loop()
        stop = asyncio.Event()

        def run_event_loop() -> None:
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                runner.run(self._run_until_stopped(stop))

        thread = asyncio.ensure_future(asyncio.to_thread(run_event_loop))
        try:
            await asyncio.shield(thread)
        finally:
            if not thread.done():
                loop.call_soon_threadsafe(stop.set)
                await thread

    async def _run_until_stopped(self, stop: asyncio.Event) -> None:
        async with asyncio.TaskGroup() as tasks:
            connection = tasks.create_task(self._maintain_connection())
            await stop.wait()
            connection.cancel()

    async def _maintain_connection(self) -> None:
        # The SDK reconnects automatically, but if a socket fails to open it retries the same
        # single-use URL forever. So the handler is recreated when the connection stays down.
        app = self._build_app()
        ping_interval = _PING_SECONDS * max(self._second, 0.2)
        while True:
            handler = AsyncSocketModeHandler(app, self._app_token, ping_interval=ping_interval)
            self._configure_socket_proxy(handler.client)
            try:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(
                        _RECONNECT_TIMEOUT_SECONDS * ping_interval / _PING_SECONDS
                    ) as timeout:
                        await handler.connect_async()  # type: ignore[no-untyped-call]
                        log.info("Connected to Slack")
                        while True:
                            if await handler.client.is_connected():
                                now = asyncio.get_running_loop().time()
                                timeout.reschedule(
                                    now + _RECONNECT_TIMEOUT_SECONDS * ping_interval / _PING_SECONDS
                                )
                            await asyncio.sleep(ping_interval)
            finally:
                await handler.close_async()  # type: ignore[no-untyped-call]

    def _configure_socket_proxy(self, client: SocketModeClient) -> None:
        """Make `client` select its proxy for each socket URL that Slack issues.

        The socket's host differs from that of the Web API, so its proxy can differ too.
        """
        issue_url = client.issue_new_wss_url

        async def issue_routed_url() -> str:
            url = await issue_url()
            client.proxy = self._router(url).proxy
            return url

        client.issue_new_wss_url = issue_routed_url  # type: ignore[method-assign]

    def _build_app(self) -> AsyncApp:
        async def authorize(enterprise_id: str | None, team_id: str | None) -> AuthorizeResult:
            # Bolt's default would call `auth.test` before the first acknowledgement.
            return AuthorizeResult(enterprise_id=enterprise_id, team_id=team_id)

        async def on_click(ack: AsyncAck, body: dict[str, Any]) -> None:
            await ack()
            self._main_loop.call_soon_threadsafe(self._on_interaction, _parse_click(body))

        async def on_command(ack: AsyncAck, body: dict[str, Any]) -> None:
            await ack()
            self._main_loop.call_soon_threadsafe(self._on_interaction, _parse_command(body))

        async def on_home_opened(event: dict[str, Any]) -> None:
            if event.get("tab") == "home":
                interaction = Interaction("home", event["user"], "", "", "")
                self._main_loop.call_soon_threadsafe(self._on_interaction, interaction)

        client = AsyncWebClient(base_url=self._api_url, logger=_sdk_log)
        client.proxy, client.ssl = self._router(self._api_url)
        app = AsyncApp(
            name="dejarun",
            logger=_sdk_log,
            client=client,
            authorize=authorize,
            request_verification_enabled=False,  # a socket carries no signatures
            process_before_response=True,  # the listeners return at once; avoids a 10 ms poll
        )
        app.action(_MATCH_ALL)(on_click)
        app.command(_MATCH_ALL)(on_command)
        app.event("app_home_opened")(on_home_opened)
        app.view(_MATCH_ALL)(self._on_submit)
        return app

    async def _on_submit(self, ack: AsyncAck, body: dict[str, Any]) -> None:
        submission = _parse_submission(body)
        validation = asyncio.run_coroutine_threadsafe(self._validate(submission), self._main_loop)
        try:
            errors = await asyncio.wait_for(
                asyncio.wrap_future(validation), _VALIDATION_TIMEOUT_SECONDS
            )
        except TimeoutError:
            errors = dict.fromkeys(
                submission.input_values, "The bot is busy. Please submit it again."
            )
        if errors:
            await ack(response_action="errors", errors=errors)
        else:
            await ack()
            self._main_loop.call_soon_threadsafe(self._on_interaction, submission)
