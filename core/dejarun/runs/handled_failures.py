"""Finds the handled failure that led a run to a node that fails unconditionally."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dejarun.engine.lineage import iter_upstream_ports

if TYPE_CHECKING:
    from dejarun.common.errors import Failure
    from dejarun.engine.step_index import StepIndex
    from dejarun.records.entries import Step


def find_handled_failure(step_index: StepIndex, step: Step) -> Failure | None:
    """Return the upstream item failure, handled by `on_error`, that led the run to `step`.

    That is the earliest one that was routed to an `error` port, else the latest that `on_error`
    passed on, else None. A resume must execute its step again to get past `step`.
    """
    routed, passed_on = {}, {}
    for upstream, port in iter_upstream_ports(step_index, step.inputs):
        failed_items = upstream.messages.failed_items if upstream.messages else []
        cause = next((item for item in failed_items if not item.is_unconditional), None)
        if cause and port == "error":
            routed[upstream.id] = cause
        elif cause and "error" not in upstream.outputs:
            passed_on[upstream.id] = cause
    if routed:
        return routed[min(routed)]
    return passed_on[max(passed_on)] if passed_on else None
