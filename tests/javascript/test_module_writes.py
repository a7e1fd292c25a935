"""A module's writes go through the ledger."""

import pytest

from dejarun import NeedsDecision
from tests.support.fake_http_server import DISCONNECT, Response
from tests.support.runs import (
    edit_file,
    get_json_values,
    make_numbered_items,
    resume_run,
    run_to_failure,
    run_to_output,
)

TWO_WRITES = """
export async function execute({n}) {
  const replies = []
  for (const part of ["a", "b"]) {
    const reply = await fetch("SITE", {method: "POST", body: JSON.stringify(part + n)})
    if (!reply.ok) throw new Error("refused")
    replies.push(await reply.json())
  }
  return {replies}
}
"""


def fail_at(http_server, position, error_case):
    http_server.routes["/"] = lambda request: (
        error_case if len(http_server.requests) == position else request.json
    )


async def test_a_resume_sends_only_the_writes_that_were_not_done(project, module, http_server):
    fail_at(http_server, 4, Response(500))
    await run_to_failure(project, module(TWO_WRITES), make_numbered_items(3))
    result = await resume_run(project)
    assert http_server.posted == ["a0", "b0", "a1", "b1", "b1", "a2", "b2"]
    assert get_json_values(result.output) == [{"replies": [f"a{n}", f"b{n}"]} for n in range(3)]


async def test_a_retry_does_not_repeat_the_first_write(project, module, http_server):
    fail_at(http_server, 2, Response(500))
    await run_to_output(project, module(TWO_WRITES, "retry: {delay: 0}"), make_numbered_items(1))
    assert http_server.posted == ["a0", "b0", "b0"]


async def test_a_module_cannot_catch_a_doubt(project, module, http_server):
    fail_at(http_server, 1, DISCONNECT)
    file = module("""
        export async function execute() {
          for (;;) try { return await fetch("SITE", {method: "POST", body: "1"}) } catch {}
        }
    """)
    assert (await run_to_failure(project, file)).kind == "in-doubt"
    with pytest.raises(NeedsDecision):
        await project.resume("last")
    assert http_server.posted == [1]


async def test_an_undeclared_module_stops_to_ask_at_its_first_write(project, module, http_server):
    file = module(TWO_WRITES)
    await run_to_output(project, file, make_numbered_items(1))
    question = (await project.rerun(file, "own")).confirmation
    assert (question.requests[0]["body"], http_server.posted) == ('"a0"', ["a0", "b0"])
    assert (await project.rerun(file, "own", confirm=question.token)).verdict == "same"
    assert http_server.posted == ["a0", "b0"] * 2


async def test_storage_lasts_between_runs_and_a_resume_counts_once(
    project, module, project_directory
):
    file = module("""
        export async function execute({n}) {
          const count = (await storage.get("count") ?? 0) + 1
          await storage.set("count", count)
          if (n === 1) throw new Error("not yet")
          return {count}
        }
    """)
    await run_to_failure(project, file, make_numbered_items(2))
    edit_file(project_directory / "nodes/own.js", "n === 1", "false")
    assert get_json_values((await resume_run(project)).output) == [{"count": 1}, {"count": 2}]
    assert await run_to_output(project, file) == [{"count": 3}]
