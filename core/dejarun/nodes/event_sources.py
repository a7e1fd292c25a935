"""The events on which `dejarun serve` starts a run, as a trigger type declares them."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from dejarun.common.items import Item, Json

if TYPE_CHECKING:
    from dejarun.nodes.context import ProjectServices


class WebhookPages(NamedTuple):
    """The HTML that a webhook shows to a browser."""

    form: str
    """The response to GET."""
    confirmation: str
    """The response to an accepted request, if no node responds."""


class WebhookSource(NamedTuple):
    """HTTP requests to `/webhook/PATH`."""

    method: str
    path: str
    credential: str | None = None
    """The name of the credential that authenticates each request."""
    cors: tuple[str, ...] = ()
    """The origins whose pages may send requests, or `*`."""
    respond_with: Literal["first", "all"] | None = None
    """The output items of the completed run that are the response, if no node has responded."""
    convert_item: Callable[[Item], Item] | None = None
    """Builds the run's input from the request's item. A ValueError rejects the request."""
    pages: WebhookPages | None = None

    @property
    def route(self) -> str:
        """The method and path, with `*` for each `:name` so that equivalent routes are equal."""
        segments = ("*" if segment.startswith(":") else segment for segment in self.path.split("/"))
        return f"{self.method} /webhook/{'/'.join(segments)}"


class ScheduleSource(NamedTuple):
    """The occurrences of either `cron` or an interval of `every` seconds."""

    cron: str | None = None
    every: float | None = None
    timezone: str | None = None
    """The time zone of `cron`. None means the workflow's."""
    catch_up: bool = False
    """Whether missed occurrences run late instead of being skipped."""
    overlap: bool = False
    """Whether an occurrence runs while the previous run is unfinished."""


class PolledEvent(NamedTuple):
    cursor: Json
    """The cursor after this event."""
    item: Item | None
    """The input of the event's run, or None to advance the cursor without a run."""


class PollResult(NamedTuple):
    events: Sequence[PolledEvent]
    has_more: bool = False
    """Whether to poll again without waiting."""


class PollSource(NamedTuple):
    """Events that the server fetches every `every` seconds, after a cursor that it stores."""

    label: str
    every: float
    initial_cursor: Json
    identify: Callable[[ProjectServices], Json]
    """Returns the identity of the polled resource. Each identity has its own cursor."""
    poll: Callable[[ProjectServices, Json], Awaitable[PollResult]]
    """Returns the events after a cursor, oldest first. It must not change the resource."""
