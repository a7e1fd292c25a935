"""Alone, Exact, True history and One path, over generated workflows."""

import asyncio
import tempfile
import traceback
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import Mock, patch

from hypothesis import given, settings
from hypothesis import strategies as st

from dejarun import Project, debug, encode_json
from dejarun.engine import execute
from dejarun.nodes import find_node_type
from dejarun.pins import find_pins, make_pin, run_pin
from tests.support.fake_http_server import FakeHttpServer
from tests.support.generated import SEEDED, Generator, generate_items
from tests.support.histories import connect_to_history

generated = given(st.randoms(use_true_random=False))


def with_recorded_run(random, check_property):
    async def run(project_directory, http_server):
        file = Generator(random, http_server.url, project_directory).write_workflow()
        async with Project(project_directory) as project:
            result = await project.run(file, generate_items(random))
            assert result.status == "completed", result.error
        async with Project(project_directory) as project:  # nothing is left in memory
            record = await project.record(result.run)
            steps = random.sample(record.steps, min(12, len(record.steps)))
            await check_property(project, file, record, steps, http_server)

    with tempfile.TemporaryDirectory() as project_directory, FakeHttpServer() as http_server:
        asyncio.run(run(Path(project_directory), http_server))


@contextmanager
def capture_executed_steps():
    """Collect the address of each step that resolves its config, as every execution does."""
    seen = []
    resolve = execute._resolve_configs

    def record_call(step, kind):
        seen.append(step.address)
        return resolve(step, kind)

    with patch.object(execute, "_resolve_configs", record_call):
        yield seen


def count_stored_runs(project):
    with connect_to_history(project.root) as db:
        queries = "SELECT * FROM runs ORDER BY seq", "SELECT id, entries FROM journal ORDER BY id"
        return [db.execute(query).fetchall() for query in queries]


@settings(SEEDED, max_examples=20)
@generated
def test_alone_a_rerun_executes_only_its_own_node(random):
    async def check_property(project, file, record, steps, http_server):
        for step in steps:
            http_server.requests.clear()
            with capture_executed_steps() as seen:
                await project.rerun(file, step.address)

            assert set(seen) <= {step.address}
            reads = step.effects == "reads"
            assert len(http_server.requests) == (len(await record.input(step)) if reads else 0)

    with_recorded_run(random, check_property)


@settings(SEEDED, max_examples=20)
@generated
def test_exact_a_pure_step_gives_its_recorded_bytes(random):
    async def check_property(project, file, record, steps, _):
        for step in steps:
            if step.effects == "pure":
                result = await project.rerun(file, step.address)

                assert result.verdict == "same", (step.address, result)
                if result.executed:
                    assert encode_json(result.outputs) == encode_json(await record.outputs(step))

    with_recorded_run(random, check_property)


@settings(SEEDED, max_examples=15)
@generated
def test_true_history_no_rerun_changes_a_run(random):
    async def encode_record(record):
        return encode_json([[step, await record.outputs(step)] for step in record.steps])

    async def check_property(project, file, record, steps, _):
        rows, data = count_stored_runs(project), await encode_record(record)
        for step in steps:
            edited = {"fields": {"n": "={{ $json.n + 1 }}"}} if step.type == "set" else None
            result = await project.rerun(file, step.address, config=edited)
            if result.confirmation:
                sent = await project.rerun(file, step.address, confirm=result.confirmation.token)
                assert sent.status == "completed"

        assert count_stored_runs(project) == rows
        async with Project(project.root) as fresh:
            assert await encode_record(await fresh.record(record.id)) == data

    with_recorded_run(random, check_property)


async def test_one_path_every_caller_executes_a_node_through_the_same_code(project, write_workflow):
    file = write_workflow("""
        mark: {type: set, config: {fields: {n: '={{ $json.n + $vars.add }}'}}}
        stop: {type: fail}
    """)
    callers = []
    kind = type(find_node_type("set"))
    real = kind.execute

    def record_call(self, *arguments):
        callers.append(
            tuple((frame.filename, frame.name) for frame in traceback.extract_stack()[-4:])
        )
        return real(self, *arguments)

    async def run_workflow():
        await project.run(file, {"n": 1}, variables={"add": 1})

    async def resume_run():
        await (await project.resume("last", start="mark")).result()

    async def rerun_node():
        await project.rerun(file, "mark")

    async def preview_node():
        await project.preview(await project.target(file, "mark"))

    async def run_pinned_test():
        (await make_pin(project, file, "mark")).write_file()
        callers.clear()  # making the pin also executes the node
        assert (await run_pin(project, *find_pins(project))).ok

    async def debug_workflow():
        has_stopped = asyncio.Event()
        listener = Mock(debug.SessionListener)
        listener.on_stopped.side_effect = listener.on_ended.side_effect = lambda _: (
            has_stopped.set()
        )
        session = await debug.launch_session(
            project, listener, debug.Breakpoints(), file, {"n": 1}, variables={"add": 1}
        )
        session.start_execution()
        await has_stopped.wait()
        await session.close(cancel=True)

    stacks = set()
    with patch.object(kind, "execute", record_call):
        for caller in (
            run_workflow,
            resume_run,
            rerun_node,
            preview_node,
            run_pinned_test,
            debug_workflow,
        ):
            await caller()
            assert len(callers) == 1, caller.__name__
            stacks.add(callers.pop())

    [stack] = stacks
    assert stack[0] == (execute.__file__, "execute")
