"""Builds the record of a run from an execution and its converted workflow."""

from __future__ import annotations

from typing import NamedTuple

from dejarun.common import addresses
from dejarun.common.errors import Failure
from dejarun.common.items import Json, compute_fingerprint, encode_json
from dejarun.engine.services import Services
from dejarun.engine.state import Frame
from dejarun.engine.variables import Variables
from dejarun.records.effects import Effect
from dejarun.records.entries import (
    Entry,
    PayloadRef,
    RunInfo,
    RunStatus,
    SegmentEnded,
    SegmentStarted,
    StepStatus,
    WorkflowSnapshot,
)
from dejarun.runs.recorded import EXTERNAL_REASON
from dejarun.storage.payloads import PayloadBuffer
from dejarun.workflow.model import Workflow
from dejarun_n8n.conversion.result import Conversion
from dejarun_n8n.executions.blocks import BlockRecorder
from dejarun_n8n.executions.enrichment import enrich_steps
from dejarun_n8n.executions.evaluation import MAX_EVALUATION_SECONDS, Evaluator
from dejarun_n8n.executions.failures import convert_error
from dejarun_n8n.executions.format import Execution
from dejarun_n8n.executions.items import ItemConverter
from dejarun_n8n.executions.journal import Journal
from dejarun_n8n.executions.node_runs import RunGraph
from dejarun_n8n.executions.redaction import Redactor
from dejarun_n8n.executions.steps import StepRecorder

_TIMEOUT_NOTE = (
    f"The import evaluated steps for {MAX_EVALUATION_SECONDS} seconds, from the last one back. "
    "Earlier steps show no swallowed errors until they are re-run, and have no recorded requests."
)


class BuiltRun(NamedTuple):
    """The arguments of `ImportStore.import_run`."""

    info: RunInfo
    entries: list[Entry]
    effects: list[Effect]
    payloads: dict[PayloadRef, bytes]


def derive_run_id(execution: Execution) -> str:
    """Return the id of the run. The start time distinguishes equal ids of different servers."""
    identity = ["n8n", str(execution.workflow_id), str(execution.id), execution.start_seconds]
    return compute_fingerprint(identity)[:20]


async def build_run(
    services: Services, execution: Execution, conversion: Conversion, workflow: Workflow
) -> BuiltRun:
    """Build the run of `execution`. `workflow` is the parsed text of `conversion`."""
    run_id, payloads = derive_run_id(execution), PayloadBuffer(services.history.payloads)
    redactor = Redactor(execution, conversion, services.secrets)
    graph = RunGraph(execution, conversion, ItemConverter(redactor, payloads))
    journal = Journal(run_id, payloads, redactor, execution.start_seconds * 1000)
    started_ids = (run.placement.id for run in graph.runs if not any(run.sources))
    trigger = next((id for id in started_ids if workflow.by_id[id].is_trigger), None)
    trigger = trigger or workflow.get_trigger().id
    identity: dict[str, Json] = {"execution_id": str(execution.id)}
    evaluator = Evaluator(
        services, journal, workflow, {"id": run_id, "trigger": trigger, **identity}
    )
    steps = StepRecorder(journal, graph)
    frame = Frame(workflow, Variables(workflow.variables, payloads))
    await BlockRecorder(conversion, steps, evaluator).record_block(frame, workflow.nodes, ())
    await enrich_steps(journal, evaluator, steps.imported)
    status, error = _record_outcome(execution, steps)
    trigger_step = journal.update_step(journal.step_index.by_address[trigger], state=identity)
    trigger_ports = [(trigger_step.id, port) for port in trigger_step.outputs]
    start = SegmentStarted(
        attempt=1,
        reason=EXTERNAL_REASON,
        at=execution.start_seconds,
        first_step=0,
        input=journal.put_json(journal.get_items(*trigger_ports).items),
        notes=[f"Imported from n8n execution {execution.id}."]
        + ([_TIMEOUT_NOTE] if evaluator.has_timed_out else []),
    )
    file, text = workflow.source.name, payloads.put_payload(workflow.source.text.encode())
    variables = encode_json(workflow.project_variables)
    snapshot = WorkflowSnapshot(0, file, workflow.name, text, {}, variables)
    end = SegmentEnded(1, status, execution.stop_seconds, error)
    info = RunInfo(run_id, workflow.name, file, trigger, None, "imported", status, 1, 1, start.at)
    effects = sorted(journal.effects, key=lambda effect: effect.at)
    return BuiltRun(info, [start, snapshot, *journal.steps, end], effects, payloads.take_unsaved())


def _record_outcome(execution: Execution, steps: StepRecorder) -> tuple[RunStatus, Failure | None]:
    """Return the status and the error of the run, and give that error to the enclosing blocks."""
    journal = steps.journal
    if execution.status == "canceled":
        return RunStatus.CANCELED, None
    if steps.failed_step:
        error = journal.step_index.by_id[steps.failed_step.id].error
        for address in addresses.list_ancestors(steps.failed_step.address):
            block = journal.step_index.by_address[address]
            journal.update_step(block, status=StepStatus.FAILED, error=error)
        return RunStatus.FAILED, error
    if execution.result.error is None and execution.status in (None, "success"):
        return RunStatus.COMPLETED, None
    run_error = execution.result.error or {"message": f"n8n reports `{execution.status}`."}
    return RunStatus.FAILED, convert_error(run_error, journal.redactor, None, "", None)
