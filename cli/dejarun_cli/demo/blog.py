"""A minimal blog server that counts its requests."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from aiohttp import web

from dejarun import UsageError

TOPICS = [
    {"id": 0, "topic": {"name": " Why workflows break "}, "tags": ["Ops"], "author": "Editors"},
    {"id": 1, "topic": {"name": "Reading a stack trace"}, "tags": ["Basics"], "author": "Editors"},
    {"id": 2, "topic": {"name": "Idempotency keys"}, "tags": ["HTTP", "Ops"], "author": "Platform"},
    {"id": 3, "topic": {"title": "Retries "}, "tags": "HTTP,Ops", "author": {"name": "Platform"}},
    {"id": 4, "topic": {"title": "On call"}, "tags": "Ops", "author": {"name": "Editors"}},
]


class Blog:
    def __init__(self, posts: Iterable[str] = ()) -> None:
        """Create a blog on which the titles in `posts` are already published."""
        self.url = ""
        self.image_seconds = 0.4
        self.calls: Counter[str] = Counter()
        self.posts = list(posts)

    @asynccontextmanager
    async def run_server(self, port: int = 0) -> AsyncIterator[None]:
        app = web.Application()
        app.router.add_get("/topics", self._list_topics)
        app.router.add_get("/images/{id}", self._get_image)
        app.router.add_post("/posts", self._publish_post)
        app.router.add_get("/", self._get_summary)
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        try:
            try:
                await web.TCPSite(runner, "127.0.0.1", port).start()
            except OSError as error:
                raise UsageError(
                    f"The blog cannot listen on port {port}: {error.strerror}."
                ) from None
            self.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
            yield
        finally:
            await runner.cleanup()

    async def _list_topics(self, _: web.Request) -> web.Response:
        self.calls["topics"] += 1
        return web.json_response(TOPICS)

    async def _get_image(self, request: web.Request) -> web.Response:
        self.calls["images"] += 1
        await asyncio.sleep(self.image_seconds)
        return web.json_response({"url": f"/media/{request.match_info['id']}.png"})

    async def _publish_post(self, request: web.Request) -> web.Response:
        self.calls["posts"] += 1
        post = await request.json()
        if not isinstance(post.get("author"), str):
            return web.json_response({"error": "author must be text"}, status=422)
        self.posts.append(post["title"])
        return web.json_response({"post": len(self.posts), "title": post["title"]}, status=201)

    async def _get_summary(self, _: web.Request) -> web.Response:
        return web.json_response({"calls": self.calls, "posts": self.posts})
