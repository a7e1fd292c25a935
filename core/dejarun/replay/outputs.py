"""The final outputs of a run: the items that no further node consumes."""

from __future__ import annotations

from collections.abc import Sequence

from dejarun.common.items import encode_json
from dejarun.engine.step_index import StepIndex
from dejarun.records.entries import PayloadRef, Step
from dejarun.storage.payloads import compute_ref


async def collect_final_outputs(
    step_index: StepIndex, top_level_steps: Sequence[Step]
) -> list[PayloadRef]:
    """Return the sorted content references of the non-empty ports that feed no step."""
    consumed = {port_ref for step in top_level_steps for port_ref in step.inputs}
    return sorted(
        [
            port.payload or compute_ref(encode_json(await step_index.load_port_items(step, name)))
            for step in top_level_steps
            for name, port in step.outputs.items()
            if port.count and (step.id, name) not in consumed
        ]
    )
