"""What a replay executes, answers from the record, reports and leaves unverified."""

import json
import sqlite3

import msgspec
import pytest

from dejarun import Project, UsageError
from dejarun.replay import Recording, RecordingSource, build_recording
from dejarun.storage.store import History
from tests.support.fake_http_server import Response
from tests.support.runs import edit_file, make_numbered_items, resume_run

BLOG = """
each:
  type: loop
  nodes:
    title: {type: set, config: {fields: {title: "={{ $json.name.trim() }}"}}}
    tags: {type: set, config: {fields: {tags: "={{ $json.tags.join(',') }}"}}}
    publish: {type: http, config: {method: POST, url: URL/posts, json: {title: "={{ $json.title }}"}}}
count: {type: aggregate}
"""
TOPICS = [{"name": "a", "tags": []}, {"heading": "b", "tags": "x"}, {"name": "c", "tags": []}]
READ_AND_WRITE = """
read: {type: http, config: {url: "URL/items/{{ $json.n }}", into: reply}}
write: {type: http, config: {method: POST, url: URL/posts, json: {n: "={{ $json.n }}"}}}
end: {type: set, config: {fields: {done: true}}}
"""


@pytest.fixture
def create_file(write_workflow, http_server):
    return lambda text, name="main": write_workflow(text.replace("URL", http_server.url), name)


@pytest.fixture
def replay(project, http_server):
    """Replays the last run after the edits, and checks that the server got no request."""

    async def replay_edits(file, *edits):
        for old, new in edits:
            edit_file(file, old, new)
        request_count, cursor = len(http_server.requests), await project.cursor()
        [result] = (await project.replay(file)).runs
        assert (len(http_server.requests), await project.cursor()) == (request_count, cursor)
        return result

    return replay_edits


def list_failures(result):
    return [(failure.step, failure.item) for failure in result.failures]


def list_writes(result):
    return [(write.step, write.change) for write in result.writes]


async def test_each_fix_shows_the_next_fault(project, create_file, replay):
    file = create_file(BLOG)
    await project.run(file, TOPICS)
    result = await replay(file)
    assert (result.verdict, list_failures(result)) == ("still-failing", [("each/1/title", 0)])
    result = await replay(file, ("$json.name.", "($json.name ?? $json.heading)."))
    assert (result.verdict, list_failures(result)) == ("still-failing", [("each/1/tags", 0)])
    assert "tags.join" in file.read_text().splitlines()[result.failures[0].line - 1]
    result = await replay(file, ("$json.tags.", "[$json.tags].flat()."))
    assert result.verdict == "fixed"
    assert list_writes(result) == [("each/1/publish", "added"), ("each/2/publish", "added")]
    assert result.unverified == ["each/1/publish", "each/2/publish", "each", "count"]
    step = result.steps["each/1/publish"]
    assert (await step.load_input())[0].json["tags"] == "x"
    assert (await step.load_config())[0]["json"] == {"title": "b"}
    assert await result.steps["each/0/title"].load_config() == [{"fields": {"title": "a"}}]


@pytest.mark.parametrize(
    "second",
    [
        "{type: set, config: {fields: {b: '={{ $json.b.trim() }}'}}}",
        "{type: code, config: {mode: each, source: 'return {b: $json.b.trim()}'}}",
    ],
)
async def test_other_items_continue_past_failures_and_keep_their_indexes(
    project, create_file, replay, second
):
    file = create_file(f"""
        first: {{type: set, config: {{fields: {{a: "={{{{ $json.a.trim() }}}}"}}}}}}
        second: {second}
        total: {{type: aggregate}}
        other: {{type: fail, from: start, config: {{message: no}}}}
    """)
    await project.run(file, [{"b": ""}, {"a": "", "b": ""}, {"b": ""}, {"a": ""}])
    result = await replay(file)
    assert list_failures(result)[:4] == [("first", 0), ("first", 2), ("second", 3), ("other", 0)]
    assert result.unverified == ["second", "total"]


async def test_a_renamed_node_gets_the_recorded_response_clock_and_seed(
    project, create_file, replay
):
    file = create_file(READ_AND_WRITE.replace('{n: "=', '{r: "={{ Math.random() }}", n: "='))
    await project.run(file, make_numbered_items(2))
    result = await replay(file, ("  read:", "  fetch:"), ("  write:", "  post:"))
    assert (result.verdict, result.writes, result.unverified) == ("same", [], [])
    assert [step.address for step in result.steps.values() if not step.is_reused] == [
        "fetch",
        "post",
    ]


async def test_an_unrecorded_read_leaves_only_its_item_unverified(project, create_file, replay):
    file = create_file(READ_AND_WRITE)
    await project.run(file, make_numbered_items(3))
    result = await replay(file, ("items/{{ $json.n }}", "items/{{ $json.n || 9 }}"))
    assert (result.verdict, result.writes) == ("changed", [])
    assert [read.item for read in result.unsent_reads] == [0]
    assert result.unverified == ["read", "write", "end"]
    outputs = await result.steps["end"].load_outputs()
    assert [item.json["n"] for item in outputs["main"]] == [1, 2]


async def test_only_live_nodes_reach_the_server(project, create_file, http_server):
    file = create_file(READ_AND_WRITE)
    await project.run(file, {"n": 1})
    http_server.requests.clear()
    edit_file(file, "/items/", "/v2/")
    report = await project.replay(file, live=["read"])
    assert [request.path for request in http_server.requests] == ["/v2/1"]
    assert (report.runs[0].unverified, report.live_read_count) == ([], 1)
    with pytest.raises(UsageError, match="`write` writes"):
        await project.replay(file, live=["write"])


async def test_writes_are_added_removed_and_changed_and_grouped_by_field(
    project, create_file, replay
):
    file = create_file("keep: {type: filter, config: {condition: '={{ true }}'}}" + READ_AND_WRITE)
    await project.run(file, make_numbered_items(3))
    result = await replay(file, ("{{ true }}", "{{ $json.n > 0 }}"))
    assert [(w.change, w.request["json"]) for w in result.writes] == [("removed", {"n": 0})]
    edit_file(file, "json: {n:", "json: {extra: 1, n:")
    report = await project.replay(file)
    titles = [group.title for group in report.request_groups]
    assert titles == ["`json.extra` added in 2 writes"]
    assert report.write_counts == {"changed": 2}


async def test_a_repeated_write_is_added(project, create_file, replay):
    post = "{type: http, from: start, config: {method: POST, url: URL/posts, json: {a: 1}}}"
    await project.run(create_file(f"first: {post}"))
    result = await replay(create_file(f"first: {post}\nsecond: {post}"))
    assert list_writes(result) == [("second", "added")]


async def test_recorded_errors_recur_without_retry_delays(
    project, create_file, replay, http_server
):
    http_server.routes["/posts"] = Response(422)
    file = create_file(READ_AND_WRITE)
    await project.run(file, {"n": 1})
    result = await replay(file, ("write: {", "write: {retry: {tries: 3, delay: 100}, "))
    assert (result.verdict, result.writes) == ("still-failing", [])
    assert "422" in result.failures[0].message
    result = await replay(file, ("json: {n:", "json: {m:"))
    assert (result.verdict, list_writes(result)) == ("unverified", [("write", "added")])


async def test_equal_reads_get_their_responses_in_order(project, create_file, replay, http_server):
    states = iter(["busy", "busy", "done"])
    http_server.routes["/job"] = lambda _: {"state": next(states)}
    file = create_file("""
        poll:
          type: loop
          config: {while: "={{ $json.state !== 'done' }}"}
          nodes:
            status: {type: http, config: {url: URL/job}}
    """)
    await project.run(file)
    result = await replay(file, ("{type: http,", "{type: http, timeout: 5,"))
    assert (result.verdict, result.unverified, result.executed_count) == ("same", [], 4)


async def test_waits_and_approvals_take_their_recorded_outcome(project, create_file, replay):
    file = create_file("""
        pause: {type: wait, config: {seconds: 0}}
        ask: {type: approval, config: {message: old}}
        end: {type: set}
    """)
    await project.run(file)
    result = await replay(file, ("seconds: 0", "seconds: 1h"))
    assert (result.verdict, result.unverified) == ("unverified", ["ask", "end"])
    await (await project.decide("last", True)).result()
    result = await replay(file, ("message: old", "message: new"))
    assert (result.verdict, result.unverified) == ("same", [])


async def test_lookups_and_variables_carry_an_unknown_value(project, create_file, replay):
    file = create_file("""
        read: {type: http, save_as: reply, config: {url: URL/a}}
        by_variable: {type: set, from: start, config: {fields: {a: "={{ $vars.reply.path }}"}}}
        by_lookup:
          type: code
          from: start
          config: {source: "try { return $('read').all() } catch { return [] }"}
        independent: {type: set, from: start, config: {fields: {a: 1}}}
    """)
    await project.run(file)
    result = await replay(file, ("/a}", "/b}"))
    assert (result.failures, result.unverified) == ([], ["read", "by_variable", "by_lookup"])


async def test_a_failure_that_a_loop_handles_is_no_failure(project, create_file, replay):
    file = create_file(BLOG.replace("type: loop", "type: loop\n  on_error: continue"))
    await project.run(file, TOPICS)
    result = await replay(file)
    assert (result.verdict, result.unverified) == ("same", [])


@pytest.mark.parametrize("declaration", ["", "export const sideEffects = false"])
async def test_a_module_cannot_send_or_hide_a_request(
    project, create_file, replay, http_server, project_directory, declaration
):
    module = project_directory / "notify.js"
    module.write_text(
        f"{declaration}\nexport async function execute() {{ try {{"
        f" await fetch('{http_server.url}/a', {{method: 'POST'}}) }} catch {{}} return {{}} }}"
    )
    file = create_file("notify: {type: ./notify.js}\nend: {type: set}")
    assert (await project.run(file)).status == "completed"
    edit_file(module, "/a'", "/b'")
    result = await replay(file)
    assert (list_writes(result), result.unverified) == ([("notify", "changed")], ["notify", "end"])


async def test_a_resumed_run_replays_with_the_variables_of_its_resume(project, create_file, replay):
    file = create_file("""
        variables: {prefix: null}
        nodes:
          start: {type: manual}
          text: {type: set, config: {fields: {a: "={{ $vars.prefix.trim() }}"}}}
    """)
    await project.run(file)
    await resume_run(project, variables={"prefix": "x"})
    assert (await replay(file, ("trim()", "trimEnd()"))).verdict == "same"


async def test_a_run_without_recorded_reads_replays_as_far_as_its_steps_allow(
    project, create_file, replay, monkeypatch
):
    file = create_file("shape: {type: set, config: {fields: {a: 1}}}" + READ_AND_WRITE)
    with monkeypatch.context() as patch:  # format 1 has no reads
        patch.setattr("dejarun.engine.read_log.ReadLog.flush_batch", lambda _: None)
        await project.run(file, {"n": 1})
    result = await replay(file, ("  read:", "  fetch:"), ("done: true", "done: false"))
    assert (result.verdict, result.unverified) == ("changed", [])
    result = await replay(file, ("a: 1", "a: 2"))
    assert (result.writes, result.unverified) == ([], ["fetch", "write", "end"])


async def test_a_recording_replays_without_a_history(project, create_file):
    file = create_file(READ_AND_WRITE)
    await project.run(file, make_numbered_items(2))
    replayer = await project.create_replayer(file)
    recording = await build_recording(replayer.create_source(await project.record("last")))
    recording = msgspec.convert(json.loads(msgspec.json.encode(recording)), Recording)
    source = RecordingSource(recording, History(None).payloads)
    result = await replayer.replay_run(source)
    assert (result.verdict, result.unverified, result.executed_count) == ("same", [], 4)
    edit_file(file, "done: true", "done: false")
    assert (await (await project.create_replayer(file)).replay_run(source)).verdict == "changed"


async def test_a_replay_stops_at_its_budget_or_after_a_step(project, create_file):
    file = create_file(READ_AND_WRITE)
    await project.run(file, {"n": 1})
    replayer, record = await project.create_replayer(file), await project.record("last")
    result = await replayer.replay_run(record, stop_after="read")
    assert (list(result.steps), result.writes) == (["start", "read"], [])
    result = await replayer.replay_run(record, budget_seconds=0)
    assert (result.is_complete, result.verdict) == (False, "unverified")


async def test_a_file_write_is_compared_by_content_and_not_made(
    project, create_file, replay, project_directory
):
    file = create_file("""
        shape: {type: set, config: {fields: {unused: 1, text: a}}}
        save: {type: file.write, config: {path: "{{ $json.n }}.txt", content: "={{ $json.text }}"}}
    """)
    await project.run(file, make_numbered_items(2))
    result = await replay(file, ("unused: 1", "unused: 2"))
    assert (result.failures, result.writes, result.unverified) == ([], [], [])
    result = await replay(file, ("text: a", "text: b"))
    assert (result.failures, list_writes(result)) == ([], [("save", "changed")] * 2)
    assert (project_directory / "0.txt").read_text() == "a"


async def test_options_that_only_shape_the_output_keep_the_recorded_response(
    project, create_file, replay
):
    file = create_file(READ_AND_WRITE)
    await project.run(file, {"n": 1})
    result = await replay(file, ("into: reply", "into: other, concurrency: 2"))
    assert (result.verdict, result.unverified) == ("same", [])


async def test_a_query_is_unverified_on_another_database(project, create_file, replay):
    file = create_file("""
        db: {type: sql.open, config: {path: a.db}}
        query: {type: sql, config: {connection: db, query: select 1 as n}}
    """)
    sqlite3.connect(project.root / "a.db").close()
    assert (await project.run(file)).status == "completed"
    result = await replay(file, ("query: {type: sql,", "query: {type: sql, timeout: 9,"))
    assert (result.verdict, result.unverified) == ("same", [])
    result = await replay(file, ("a.db", "b.db"))
    assert result.unverified == ["db", "query"]
    assert not (project.root / "b.db").exists()


async def test_a_replay_needs_no_credential_value(
    project_directory, create_file, http_server, monkeypatch
):
    (project_directory / "dejarun.toml").write_text(
        f'[credentials.api]\ntype = "bearer"\nenv = "API_TOKEN"\nhosts = ["{http_server.url}"]'
    )
    file = create_file(READ_AND_WRITE.replace("{method:", "{credential: api, method:"))
    monkeypatch.setenv("API_TOKEN", "a-long-enough-token")
    async with Project(project_directory) as project:
        assert (await project.run(file, {"n": 1})).status == "completed"
    monkeypatch.delenv("API_TOKEN")
    edit_file(file, "  write:", "  post:")
    async with Project(project_directory) as project:
        [result] = (await project.replay(file)).runs
    assert (result.verdict, result.failures) == ("same", [])
