"""An output over the size limit is refused without being held in memory."""

import tracemalloc


async def test_refusing_a_large_output_takes_less_memory_than_the_limit(project, write_workflow):
    file = write_workflow("lines: {type: split, config: {field: lines, into: line, keep: true}}")

    tracemalloc.start()
    try:
        result = await project.run(file, {"text": "x" * 1_000_000, "lines": list(range(5000))})
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert result.error.kind == "limit"
    assert peak_bytes < project.services.limits.output_bytes / 2
