"""The fake Slack Web API and Socket Mode, and the people who click and type in it.

Whatever breaks a rule of Slack's is refused as Slack would refuse it and kept in `violations`.
"""

import asyncio
import copy
import itertools
import json
import math
import time
from collections import defaultdict, deque
from dataclasses import dataclass

from aiohttp import WSMsgType, web

from tests.support.slack.block_rules import (
    Rejected,
    check_home_view,
    check_message,
    check_view,
    require_rule,
)
from tests.support.slack.messages import PostedMessage

BOT_TOKEN = "xoxb-stand-in-bot-token"
APP_TOKEN = "xapp-stand-in-app-token"
TEAM = "T0HOME"
ACK_SECONDS = TRIGGER_SECONDS = 3
URL_USES, URL_SECONDS = 5, 30 * 60
MAX_SOCKETS = 10
# Calls a minute. chat.postMessage also has one a second in each channel.
TIERS = {
    "apps.connections.open": 20,
    "auth.test": 100,
    "chat.postMessage": 300,
    "chat.postEphemeral": 100,
    "chat.update": 50,
    "views.open": 100,
    "views.publish": 100,
    "views.update": 100,
}


class ApiError(Exception):
    """An error response from Slack to a request that violated no rule."""


@dataclass
class Envelope:
    message: dict
    ack: dict
    seconds: float


@dataclass
class ResponseUrl:
    user: str
    channel: str
    source: PostedMessage | None
    made: float
    uses: int = 0


class FakeSlack:
    def __init__(self, second=1.0):
        """`second` is the real duration of one second in rate limits and URL lifetimes."""
        self.second = second
        self.channels = {"#alerts": "C0ALERTS", "#blog": "C0BLOG", "#elsewhere": "C0ELSE"}
        self.member_of = {"C0ALERTS", "C0BLOG"}
        self.archived = set()
        self.private_channels = set()
        self.has_messages_tab = True
        self.scopes = {BOT_TOKEN: {"chat:write", "commands"}, APP_TOKEN: {"connections:write"}}
        self.messages = []
        self.modals = {}
        self.homes = {}
        self.calls = []
        self.violations = []
        self.ack_times = []
        self.sockets = []
        self.down = False
        self._faults = defaultdict(deque)
        self._recent = defaultdict(deque)
        self._held_until = {}
        self._tickets = set()
        self._triggers = {}
        self._urls = {}
        self._acks = {}
        self._ids = itertools.count(1)
        self._skipped = 0

    async def __aenter__(self):
        app = web.Application(client_max_size=2**24)
        app.router.add_post("/api/{method}", self._handle_api_call)
        app.router.add_post("/respond/{id}", self._handle_response_url)
        app.router.add_get("/socket/{ticket}", self._handle_socket)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.origin = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.api_url = f"{self.origin}/api/"
        return self

    async def __aexit__(self, *_):
        for socket in list(self.sockets):
            await socket.close()
        await self._runner.cleanup()

    # What people see

    def list_public_messages(self, channel="#alerts"):
        where = self.channels[channel]
        return [m for m in self.messages if m.channel == where and not (m.only_for or m.thread)]

    def list_thread_messages(self, parent):
        return [m for m in self.messages if m.thread == parent.ts and not m.only_for]

    def list_private_messages(self, user):
        return [m for m in self.messages if m.only_for == user]

    async def wait_until(self, find, timeout=30):
        deadline = time.monotonic() + timeout
        while not (found := find()):
            if time.monotonic() > deadline:
                seen = "\n---\n".join(f"[{m.only_for}] {m.text[:600]}" for m in self.messages[-8:])
                raise AssertionError(f"Waited in vain. {self.violations}\nLast messages:\n{seen}")
            await asyncio.sleep(0.005)
        return found

    # What people do

    async def click_control(self, user, message, label, *, choose=None, team=TEAM):
        assert message.only_for in (None, user), "nobody else can see a private message"
        return await self.deliver_envelope(
            self.build_click_envelope(user, message, label, choose=choose, team=team)
        )

    def build_click_envelope(self, user, message, label, *, choose=None, team=TEAM):
        """The envelope of a click on the message as it is now, to `deliver` later or twice."""
        block, element = message.controls[label]
        action = {k: element[k] for k in ("type", "action_id", "value") if k in element}
        action |= {"block_id": block.get("block_id", "auto"), "action_ts": self._create_timestamp()}
        if choose is not None:
            options = element["options"]
            action["selected_option"] = next(o for o in options if choose in o["text"]["text"])
        is_ephemeral = bool(message.only_for) and message.channel != f"D{message.only_for}"
        container = {"type": "message", "message_ts": message.ts, "channel_id": message.channel}
        payload = {
            "type": "block_actions",
            "team": {"id": TEAM},
            "user": {"id": user, "team_id": team},
            "channel": {"id": message.channel},
            "container": container | {"is_ephemeral": is_ephemeral},
            "trigger_id": self._create_trigger_id(user),
            "response_url": self._create_response_url(user, message.channel, message),
            "actions": [action],
        }
        if message.body.get("type") == "home":
            del payload["channel"], payload["response_url"]
            payload["container"] = {"type": "view", "view_id": message.ts}
            payload["view"] = {"id": message.ts, **copy.deepcopy(message.body)}
        elif not is_ephemeral:
            payload["message"] = {"ts": message.ts, **copy.deepcopy(message.body)}
        return self._build_envelope("interactive", payload)

    async def open_home(self, user, tab="home"):
        event = {"type": "app_home_opened", "user": user, "channel": f"D{user}", "tab": tab}
        payload = {"type": "event_callback", "team_id": TEAM, "event": event}
        return await self.deliver_envelope(self._build_envelope("events_api", payload))

    async def send_command(self, user, text, channel="#alerts"):
        payload = {
            "command": "/dejarun",
            "text": text,
            "team_id": TEAM,
            "user_id": user,
            "channel_id": self.channels[channel],
            "trigger_id": self._create_trigger_id(user),
            "response_url": self._create_response_url(user, self.channels[channel], None),
        }
        return await self.deliver_envelope(self._build_envelope("slash_commands", payload))

    async def submit_modal(self, user, **entered):
        """Submits the user's open modal, which closes unless the ack has errors."""
        modal = self.modals[user]
        assert "submit" in modal.body and all(len(text) <= 3000 for text in entered.values())
        values = {
            name: {name: {"type": "plain_text_input", "value": text or None}}
            for name, text in (modal.fields | entered).items()
        }
        payload = {
            "type": "view_submission",
            "team": {"id": TEAM},
            "user": {"id": user, "team_id": TEAM},
            "trigger_id": self._create_trigger_id(user),
            "view": modal.body | {"id": modal.ts, "state": {"values": values}},
            "response_urls": [],
        }
        sent = await self.deliver_envelope(self._build_envelope("interactive", payload))
        if sent.ack.get("response_action") != "errors":
            del self.modals[user]
        elif not set(sent.ack["errors"]) <= set(modal.fields):
            self.violations.append(f"errors for fields that the modal lacks: {sent.ack}")
        return sent

    async def deliver_envelope(self, message):
        await self.wait_until(lambda: self.sockets)
        acked = self._acks[message["envelope_id"]] = asyncio.get_running_loop().create_future()
        started = time.monotonic()
        await self.sockets[-1].send_json(message)
        try:
            ack = await asyncio.wait_for(acked, ACK_SECONDS)
        except TimeoutError:
            self.violations.append("no acknowledgement within 3 s")
            raise
        self.ack_times.append(time.monotonic() - started)
        return Envelope(message, ack, self.ack_times[-1])

    # What goes wrong

    def inject_faults(self, method, *error_cases):
        """The next calls get these: an error code, an HTTP status, "drop" or "lose_reply"."""
        self._faults[method].extend(error_cases)

    def advance_clock(self, seconds):
        self._skipped += seconds

    async def drop_sockets(self, *, politely=False):
        for socket in list(self.sockets):
            self.sockets.remove(socket)
            if politely:
                await socket.send_json({"type": "disconnect", "reason": "refresh_requested"})
            else:
                socket.wire.abort()

    # The Web API

    async def _handle_api_call(self, request):
        method = request.match_info["method"]
        arguments = {**request.query, **await request.post()}
        if request.content_type == "application/json" and request.body_exists:
            arguments |= await request.json()
        self.calls.append((method, arguments))
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        error_case = 503 if self.down else self._faults[method] and self._faults[method].popleft()
        if error_case == 429:
            return self._build_rate_limit_response(method, 2)
        if isinstance(error_case, int):
            return web.Response(
                status=error_case, text="<h1>Trouble</h1>", content_type="text/html"
            )
        try:
            if error_case and error_case != "lose_reply":
                raise ApiError(error_case)
            require_rule(method in TIERS, method, "unknown_method")
            self._authorize_call(method, token)
            if wait := self._get_retry_delay(method, arguments):
                self.violations.append(f"{method} came {wait:.2f} s too early")
                return self._build_rate_limit_response(method, math.ceil(wait))
            response = {"ok": True} | getattr(self, "_" + method.replace(".", "_"))(arguments)
        except ApiError as refusal:
            response = {"ok": False, "error": str(refusal)}
        except Rejected as rejection:
            self.violations.append(f"{method}: {rejection}")
            response = {"ok": False, "error": rejection.code}
        if error_case in ("drop", "lose_reply"):
            request.transport.abort()
        scopes = ",".join(sorted(self.scopes.get(token, ())))
        return web.json_response(response, headers={"x-oauth-scopes": scopes})

    def _authorize_call(self, method, token):
        if token not in self.scopes:
            raise ApiError("invalid_auth" if token else "not_authed")
        if token.startswith("xapp-") != (method == "apps.connections.open"):
            raise ApiError("not_allowed_token_type")
        scope = {"apps": "connections:write", "chat": "chat:write"}.get(method.split(".")[0])
        if scope and scope not in self.scopes[token]:
            raise ApiError("missing_scope")

    def _get_retry_delay(self, method, arguments):
        now = self._get_time()
        if now < self._held_until.get(method, 0):
            return self._held_until[method] - now
        windows = [(self._recent[method], TIERS[method], 60)]
        if method == "chat.postMessage":
            channel = self.channels.get(arguments.get("channel"), arguments.get("channel"))
            windows.append((self._recent[channel], 1, 1))
        for calls, limit, seconds in windows:
            while calls and calls[0] <= now - seconds:
                calls.popleft()
            if len(calls) >= limit:
                return calls[0] + seconds - now
        for calls, _, _ in windows:
            calls.append(now)
        return 0

    def _build_rate_limit_response(self, method, seconds):
        self._held_until[method] = self._get_time() + seconds
        response = {"ok": False, "error": "ratelimited"}
        return web.json_response(response, status=429, headers={"Retry-After": str(seconds)})

    def _resolve_channel(self, name, archived_error="is_archived"):
        channel = self.channels.get(name, name)
        if channel not in self.channels.values():
            raise ApiError("channel_not_found")
        # A private channel is addressed only by id, and is invisible to non-members.
        if channel in self.private_channels and (name != channel or channel not in self.member_of):
            raise ApiError("channel_not_found")
        if channel in self.archived:
            raise ApiError(archived_error)
        if channel not in self.member_of:
            raise ApiError("not_in_channel")
        return channel

    def _auth_test(self, _):
        return {"team": "Home", "team_id": TEAM, "user": "dejarun", "user_id": "U0BOT"}

    def _apps_connections_open(self, _):
        self._tickets.add(ticket := str(next(self._ids)))
        return {"url": f"{self.origin.replace('http', 'ws')}/socket/{ticket}"}

    def _chat_postMessage(self, arguments):
        check_message(arguments)
        length = len(arguments.get("text", ""))
        require_rule(length <= 4000, "Slack splits text over 4,000 characters", "msg_too_long")
        user = arguments["channel"] if arguments["channel"].startswith(("U", "W")) else None
        if user and not self.has_messages_tab:
            raise ApiError("messages_tab_disabled")
        channel = f"D{user}" if user else self._resolve_channel(arguments["channel"])
        message = PostedMessage(
            channel,
            self._create_timestamp(),
            arguments,
            only_for=user,
            thread=arguments.get("thread_ts"),
        )
        self.messages.append(message)
        return {"channel": channel, "ts": message.ts}

    def _chat_postEphemeral(self, arguments):
        check_message(arguments)
        channel = self._resolve_channel(arguments.get("channel"))
        self.messages.append(
            PostedMessage(channel, self._create_timestamp(), arguments, only_for=arguments["user"])
        )
        return {"message_ts": self.messages[-1].ts}

    def _chat_update(self, arguments):
        check_message(arguments)
        require_rule(len(arguments.get("text", "")) <= 4000, "text over 4,000", "msg_too_long")
        require_rule(arguments["channel"] not in self.channels, "needs an id", "channel_not_found")
        channel = self._resolve_channel(arguments["channel"], archived_error="is_inactive")
        for message in self.messages:
            if (message.channel, message.ts) == (channel, arguments.get("ts")):
                require_rule(not message.only_for, "an ephemeral message", "message_not_found")
                message.replace(arguments)
                return {"channel": channel, "ts": message.ts}
        raise ApiError("message_not_found")

    def _views_open(self, arguments):
        trigger = arguments.get("trigger_id")
        require_rule(trigger in self._triggers, "never issued", "invalid_trigger_id")
        require_rule(self._triggers[trigger], "used before", "exchanged_trigger_id")
        (user, made), self._triggers[trigger] = self._triggers[trigger], None
        require_rule(time.monotonic() - made < TRIGGER_SECONDS, "too late", "expired_trigger_id")
        check_view(arguments["view"])
        self.modals[user] = PostedMessage(
            "", f"V{next(self._ids)}", arguments["view"], only_for=user
        )
        return {"view": {"id": self.modals[user].ts}}

    def _views_publish(self, arguments):
        check_home_view(arguments["view"])
        user = arguments["user_id"]
        self.homes[user] = PostedMessage("", f"V{user}", arguments["view"], only_for=user)
        return {"view": {"id": self.homes[user].ts}}

    def _views_update(self, arguments):
        check_view(arguments["view"])
        for modal in self.modals.values():
            if modal.ts == arguments.get("view_id"):
                modal.replace(arguments["view"])
                return {"view": {"id": modal.ts}}
        raise ApiError("not_found")

    async def _handle_response_url(self, request):
        url, body = self._urls[request.match_info["id"]], await request.json()
        if self.down or (self._faults["response_url"] and self._faults["response_url"].popleft()):
            return web.Response(status=503)
        url.uses += 1
        try:
            require_rule(url.uses <= URL_USES, "more than five uses", "used_url")
            require_rule(
                self._get_time() - url.made < URL_SECONDS, "after 30 minutes", "expired_url"
            )
            check_message(body)
        except Rejected as rejection:
            self.violations.append(f"response_url: {rejection}")
            return web.Response(status=404 if "url" in rejection.code else 400, text=rejection.code)
        # Unless told not to, the answer to a click replaces the message, for all who can see it.
        if url.source and body.get("replace_original", True):
            url.source.replace(body)
        else:
            only_for = None if body.get("response_type") == "in_channel" else url.user
            self.messages.append(
                PostedMessage(url.channel, self._create_timestamp(), body, only_for=only_for)
            )
        return web.Response(text="ok")

    async def _handle_socket(self, request):
        ticket = request.match_info["ticket"]
        valid = ticket in self._tickets
        self._tickets.discard(ticket)
        error_case = self._faults["socket"] and self._faults["socket"].popleft()
        if self.down or error_case or not valid or len(self.sockets) >= MAX_SOCKETS:
            return web.Response(status=408)
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        socket.wire = request.transport
        await socket.send_json({"type": "hello", "num_connections": len(self.sockets) + 1})
        self.sockets.append(socket)
        try:
            async for frame in socket:
                if frame.type == WSMsgType.TEXT:
                    ack = json.loads(frame.data)
                    acked = self._acks.pop(ack["envelope_id"], None)
                    if acked and not acked.done():
                        acked.set_result(ack.get("payload") or {})
        finally:
            if socket in self.sockets:
                self.sockets.remove(socket)
        return socket

    def _get_time(self):
        return time.monotonic() / self.second + self._skipped

    def _create_timestamp(self):
        return f"1800000000.{next(self._ids):06}"

    def _build_envelope(self, kind, payload):
        return {
            "envelope_id": f"envelope-{next(self._ids)}",
            "type": kind,
            "payload": payload,
            "accepts_response_payload": True,
        }

    def _create_trigger_id(self, user):
        trigger = f"{time.time_ns()}.{next(self._ids)}"
        self._triggers[trigger] = (user, time.monotonic())
        return trigger

    def _create_response_url(self, user, channel, source):
        self._urls[key := str(next(self._ids))] = ResponseUrl(
            user, channel, source, self._get_time()
        )
        return f"{self.origin}/respond/{key}"
