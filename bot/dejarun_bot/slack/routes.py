"""Select proxy and TLS settings for Slack connections, as for all other HTTP requests.

`slack_sdk` reads `HTTPS_PROXY` in its constructors and ignores `NO_PROXY`, so callers assign a
client's `proxy` after construction.
"""

from collections.abc import Callable
from ssl import SSLContext
from typing import NamedTuple

from yarl import URL

from dejarun import Project


class Route(NamedTuple):
    proxy: str | None = None
    ssl: SSLContext | None = None


Router = Callable[[str], Route]
"""Returns the route for a URL."""


def build_router(project: Project) -> Router:
    def select_route(url: str) -> Route:
        context = project.select_ssl_context(URL(url))
        proxy = project.select_proxy(url)
        return Route(proxy, None if isinstance(context, bool) else context)

    return select_route
