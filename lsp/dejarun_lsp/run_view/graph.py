"""Serializes a run's graph for the run view."""

from dejarun import RecordedRun, format_duration
from dejarun.editing import has_failure
from dejarun.inspection import GraphNode
from dejarun_lsp.client.protocol import Json
from dejarun_lsp.formatting import summarize_run

_MAX_MESSAGE_LENGTH = 2000
_MAX_MESSAGE_COUNT = 100


def serialize_graph(record: RecordedRun, nodes: list[GraphNode], selected_steps: list[str]) -> Json:
    run = record.info
    stop = run.error or run.waiting
    return {
        "run": run.id,
        "workflow": run.workflow,
        "title": f"{run.workflow} {run.short_id}",
        "summary": summarize_run(run),
        "status": run.status,
        "stoppedAt": (stop.step or None) if stop else None,
        "selectedStep": selected_steps[-1] if selected_steps else None,
        "nodes": [_serialize_node(node) for node in nodes],
    }


def _serialize_node(graph_node: GraphNode) -> Json:
    node, step, iterations = graph_node.node, graph_node.step, graph_node.iterations
    messages = []
    if step and step.reason:
        messages.append(f"Skipped: {step.reason}")
    if step and step.messages:
        logs = (f"Log: {line}" for line in step.messages.logs)
        messages += [*step.messages.list_warnings(), *step.messages.notes, *logs]
    if len(messages) > _MAX_MESSAGE_COUNT:
        messages[_MAX_MESSAGE_COUNT:] = [f"… {len(messages) - _MAX_MESSAGE_COUNT:,} more"]
    return {
        "step": graph_node.address,
        "name": node.id,
        "type": node.type,
        "status": step.status if step else "not reached",
        "version": f"{step.id} {step.status}" if step else None,
        "hasFailure": bool(step and has_failure(step)),
        "duration": format_duration(step.seconds) if step and step.elapsed else None,
        "effects": step.effects if step else node.effects,
        "error": step.error.message[:_MAX_MESSAGE_LENGTH] if step and step.error else None,
        "messages": [message[:_MAX_MESSAGE_LENGTH] for message in messages],
        "ports": [
            {"name": name, "itemCount": port.count}
            for name, port in (step.outputs.items() if step else ())
        ],
        "edges": [
            {"source": edge.source, "port": edge.port, "itemCount": edge.item_count}
            for edge in graph_node.edges
        ],
        "iterations": iterations
        and {
            "selected": iterations.selected,
            "count": iterations.count,
            "startedCount": iterations.started_count,
            "failedRanges": iterations.failed_ranges,
        },
        "children": [_serialize_node(child) for child in graph_node.children],
    }
