"""The memory of a bulk re-run does not grow with the size of a batch's inputs."""

import tracemalloc

from dejarun.analysis import rerun_many

STEP_COUNT = 60
ITEM_BYTES = 2**20


async def test_large_inputs_are_not_loaded_together(project, write_workflow):
    file = write_workflow(
        f"""
        each:
          type: loop
          nodes:
            grow:
              type: set
              config: {{fields: {{text: "={{{{ 'x'.repeat({ITEM_BYTES}) }}}}"}}}}
            shrink:
              type: set
              config: {{keep: false, fields: {{next: "={{{{ $json.id + 1 }}}}"}}}}
        """
    )
    await project.run(file, [{"id": id} for id in range(STEP_COUNT)])
    tracemalloc.start()
    try:
        summary = await rerun_many(project, file, "shrink")
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert summary.line == f"{STEP_COUNT} same"
    assert peak_bytes < STEP_COUNT * ITEM_BYTES / 2
