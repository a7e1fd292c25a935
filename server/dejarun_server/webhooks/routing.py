"""Match a request's path against webhook paths, which may have `:name` parameters."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from dejarun.serving import WebhookRoute

log = logging.getLogger(__name__)


class RouteMatch(NamedTuple):
    route: WebhookRoute
    parameters: dict[str, str]


class RouteTable:
    def __init__(self, routes: Iterable[WebhookRoute] = ()) -> None:
        self._literal_routes: dict[tuple[str, ...], list[WebhookRoute]] = {}
        self._pattern_routes: list[tuple[list[str], WebhookRoute]] = []
        for route in routes:
            if ":" in route.path:
                self._pattern_routes.append((route.path.split("/"), route))
            else:
                self._literal_routes.setdefault(tuple(route.path.split("/")), []).append(route)
            if error := route.error or (
                route.authenticator and route.authenticator.get_configuration_error()
            ):
                log.error("/webhook/%s refuses every request. %s", route.path, error)
        # At the first segment that differs, a literal takes precedence over a parameter.
        self._pattern_routes.sort(key=lambda entry: [part[0] == ":" for part in entry[0]])

    def match_path(self, segments: Sequence[str]) -> dict[str, RouteMatch]:
        """Return the most specific route of each method for the percent-decoded `segments`."""
        literal_routes = self._literal_routes.get(tuple(segments), ())
        matches = {route.method: RouteMatch(route, {}) for route in literal_routes}
        for pattern, route in self._pattern_routes:
            if route.method not in matches and (parameters := _match_pattern(pattern, segments)):
                matches[route.method] = RouteMatch(route, parameters)
        if "GET" in matches:
            matches = {"HEAD": matches["GET"], **matches}
        return matches


def _match_pattern(pattern: Sequence[str], segments: Sequence[str]) -> dict[str, str] | None:
    if len(pattern) != len(segments):
        return None
    parameters = {}
    for part, segment in zip(pattern, segments, strict=True):
        if part[0] == ":" and segment:
            parameters[part[1:]] = segment
        elif part != segment:
            return None
    return parameters
