"""Discovers the webhook routes, schedules and polls that a deployed workflow's triggers declare."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

from dejarun.common.cron import Recurrence
from dejarun.common.errors import UsageError
from dejarun.common.items import Item
from dejarun.nodes import ControlNode, TriggerNode
from dejarun.nodes.event_sources import PollSource, ScheduleSource, WebhookPages, WebhookSource
from dejarun.secrets import Secrets
from dejarun.serving.authentication import WebhookAuthenticator
from dejarun.serving.catalog import Catalog, DeployedWorkflow
from dejarun.serving.poller import PolledTrigger
from dejarun.serving.scheduler import Schedule
from dejarun.workflow.model import Node

S = TypeVar("S", WebhookSource, ScheduleSource, PollSource)


@dataclass(frozen=True)
class WebhookRoute:
    deployed: DeployedWorkflow
    trigger: str
    method: str
    path: str
    authenticator: WebhookAuthenticator | None
    responds: bool
    error: str | None = None
    """If set, the route rejects every request, and this is the reason."""
    cors: tuple[str, ...] = ()
    respond_with: str | None = None
    convert_item: Callable[[Item], Item] | None = None
    pages: WebhookPages | None = None


def list_route_claims(deployed: DeployedWorkflow, secrets: Secrets) -> list[str]:
    """Return each route as `METHOD /webhook/PATH`. Raises UsageError if one cannot be served."""
    routes = list(_iter_declared_routes(deployed, secrets))
    if error := next((route.error for route in routes if route.error), None):
        raise UsageError(error)
    return [WebhookSource(route.method, route.path).route for route in routes]


def iter_webhook_routes(catalog: Catalog, secrets: Secrets) -> Iterator[WebhookRoute]:
    """Yield the routes of all deployed workflows. A suspended or invalid route has an `error`."""
    for deployed in catalog.deployed.values():
        for route in _iter_declared_routes(deployed, secrets):
            if catalog.is_suspended(deployed, deployed.main.by_id[route.trigger]):
                error = f"{deployed.main.source.name} has faults, and may change its credential."
                yield replace(route, error=error)
            else:
                yield route


def _iter_declared_routes(deployed: DeployedWorkflow, secrets: Secrets) -> Iterator[WebhookRoute]:
    seen_routes = set()
    for node, source in _iter_event_sources(deployed, WebhookSource):
        location = f"{deployed.main.source.name}:{node.line}"
        authenticator, error = None, None
        if (route := source.route) in seen_routes:
            error = f"{location}: another trigger already has {route}."
        seen_routes.add(route)
        try:
            authenticator = (
                None
                if source.credential is None
                else WebhookAuthenticator(secrets, source.credential)
            )
        except UsageError as cause:
            error = f"{location}: {cause.message}"
        responds = any(map(_sends_response, deployed.iter_reachable_nodes(node)))
        yield WebhookRoute(
            deployed,
            node.id,
            source.method,
            source.path,
            authenticator,
            responds or source.respond_with is not None,
            error,
            source.cors,
            source.respond_with,
            source.convert_item,
            source.pages,
        )


def iter_schedules(deployed: DeployedWorkflow) -> Iterator[Schedule]:
    for node, source in _iter_event_sources(deployed, ScheduleSource):
        zone = source.cron and (source.timezone or deployed.main.timezone)
        recurrence = Recurrence(source.cron, source.every, zone or "UTC")
        yield Schedule(deployed, node.id, recurrence, source.catch_up, source.overlap)


def iter_polled_triggers(deployed: DeployedWorkflow) -> Iterator[PolledTrigger]:
    for node, source in _iter_event_sources(deployed, PollSource):
        yield PolledTrigger(deployed, node.id, source)


def _iter_event_sources(
    deployed: DeployedWorkflow, source_class: type[S]
) -> Iterator[tuple[Node, S]]:
    for node in deployed.triggers:
        if isinstance(node_type := node.node_type, TriggerNode):
            source = node_type.get_event_source(node_type.validate(node.config))
            if isinstance(source, source_class):
                yield node, source


def _sends_response(node: Node) -> bool:
    return isinstance(node.node_type, ControlNode) and node.node_type.sends_response
