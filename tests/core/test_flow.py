"""Order, ports, loops, calls, variables, and what happens when a node fails."""

import threading

import pytest

from dejarun import Project, UsageError
from tests.support.fake_http_server import DISCONNECT, Response
from tests.support.runs import (
    get_json_values,
    get_step_statuses,
    make_numbered_items,
    resume_run,
    run_to_failure,
    run_to_output,
)


async def test_nested_loops_record_each_body_step_at_its_own_address(project, write_workflow):
    file = write_workflow("""
        pages:
          type: loop
          nodes:
            three: {type: code, config: {source: 'return [0, 1, 2].map(m => ({...$json, m}))'}}
            rows:
              type: loop
              nodes:
                save: {type: set, config: {fields: {at: '{{ $loop.index }}/{{ $loop.count }}'}}}
    """)

    output = await run_to_output(project, file, make_numbered_items(2))

    record = await project.record("last")
    saves = record.list_node_steps("save")
    assert [s.address for s in saves] == [
        f"pages/{n}/rows/{m}/save" for n in (0, 1) for m in (0, 1, 2)
    ]
    assert [get_json_values(await record.input(s)) for s in saves] == [
        [{"n": j["n"], "m": j["m"]}] for j in output
    ]
    assert output[4] == {"n": 1, "m": 1, "at": "1/3"}


async def test_a_join_behind_an_if_with_one_empty_side_runs_once(
    project, write_workflow, http_server
):
    file = write_workflow(f"""
        fork: {{type: if, config: {{condition: '=$json.n < 9'}}}}
        low: {{type: set, from: fork.true}}
        high: {{type: set, from: fork.false}}
        join: {{type: http, from: [high, low], config: {{url: '{http_server.url}'}}}}
    """)

    await run_to_output(project, file, make_numbered_items(1))

    record = await project.record("last")
    assert (len(http_server.requests), len(record.list_node_steps("join"))) == (1, 1)
    assert (record.step("high").status, record.step("high").reason) == ("skipped", "no input items")


async def test_switch_takes_the_first_case_and_ignores_later_ones(project, write_workflow):
    file = write_workflow("""
        route:
          type: switch
          config: {cases: {plain: '=!$json.a', deep: '=$json.a.b > 1'}}
    """)

    await run_to_output(project, file, [{}, {"a": {"b": 2}}, {"a": {"b": 0}}])

    record = await project.record("last")
    assert {
        port: get_json_values(items)
        for port, items in (await record.outputs(record.step("route"))).items()
    } == {
        "plain": [{}],
        "deep": [{"a": {"b": 2}}],
        "default": [{"a": {"b": 0}}],
    }


async def test_disabled_passes_its_input_and_when_empty_runs_without_any(project, write_workflow):
    file = write_workflow("""
        off: {type: fail, disabled: true}
        none: {type: filter, config: {condition: false}}
        anyway: {type: set, when_empty: run, config: {fields: {had: "=$('off').all().length"}}}
    """)

    assert await run_to_output(project, file, make_numbered_items(2)) == [{"had": 2}]


async def test_a_run_starts_at_one_trigger(project, write_workflow):
    file = write_workflow("""
        a: {type: set, config: {fields: {by: start}}}
        other: {type: manual}
        b: {type: set, when_empty: run, config: {fields: {by: other}}}
    """)

    assert await run_to_output(project, file) == [{"by": "start"}]
    assert await run_to_output(project, file, trigger="other") == [{"by": "other"}]


async def test_until_runs_only_what_the_node_depends_on(project, write_workflow):
    file = write_workflow("""
        unrelated: {type: fail}
        settings: {type: vars, from: start, config: {set: {add: 10}}}
        each:
          type: loop
          from: start
          nodes:
            add: {type: set, config: {fields: {n: '=$json.n + $vars.add'}}}
            publish: {type: fail}
    """)

    assert await run_to_output(project, file, make_numbered_items(2), until="add") == [
        {"n": 10},
        {"n": 11},
    ]
    assert list(await get_step_statuses(project)) == [
        "start",
        "settings",
        "each",
        "each/0/add",
        "each/1/add",
    ]
    assert (await project.find_run("last")).until == "add"


async def test_without_history_nothing_is_stored(
    project, write_workflow, project_directory, http_server
):
    file = write_workflow(
        f"send: {{type: http, config: {{method: POST, url: '{http_server.url}', json: {{a: 1}}}}}}"
    )

    assert await run_to_output(project, file, history=False) == [{"a": 1}]
    assert await project.runs() == []
    assert not (project_directory / ".dejarun").exists()


async def test_variables_come_from_the_file_the_caller_and_nodes(project, write_workflow):
    file = write_workflow("""
        variables: {total: 0, step: 1}
        nodes:
          start: {type: manual}
          each:
            type: loop
            nodes:
              add: {type: vars, save_as: last, config: {set: {total: '=$vars.total + $vars.step'}}}
          end: {type: code, config: {source: 'return {...$vars}'}}
    """)

    output = await run_to_output(project, file, make_numbered_items(3), variables={"step": 5})

    assert output == [{"total": 15, "step": 5, "last": {"n": 2}}]
    with pytest.raises(UsageError, match="did you mean `step`"):
        await project.run(
            write_workflow("variables: {step: 1}\nnodes: {a: {type: manual}}"),
            variables={"stpe": 1},
        )


@pytest.mark.parametrize(("collect", "expected"), [("all", [10, 20, 30]), ("last", [30])])
async def test_while_feeds_carry_back_and_collects_the_end(
    project, write_workflow, collect, expected
):
    file = write_workflow(f"""
        pages:
          type: loop
          config: {{while: '=$json.n < 3', carry: page, collect: {collect}}}
          nodes:
            page: {{type: set, config: {{fields: {{n: '=$json.n + 1'}}}}}}
            rows: {{type: set, config: {{fields: {{n: '=$json.n * 10'}}}}}}
    """)

    assert [json["n"] for json in await run_to_output(project, file, {"n": 0})] == expected


async def test_while_fails_at_max(project, write_workflow):
    file = write_workflow("l: {type: loop, config: {while: true, max: 3}, nodes: {a: {type: set}}}")

    assert (await run_to_failure(project, file)).kind == "loop-max"
    assert len((await project.record("last")).list_node_steps("a")) == 3


@pytest.mark.parametrize("where", ["loop", "http"])
async def test_concurrency_overlaps_and_keeps_the_order(
    project, write_workflow, http_server, where
):
    together = threading.Barrier(3, timeout=20)
    http_server.routes["/"] = lambda request: (together.wait(), request.json)[1]
    send = f"method: POST, url: '{http_server.url}', json: '=$json'"
    file = write_workflow(
        f"l: {{type: loop, config: {{concurrency: 3}}, nodes: {{s: {{type: http, config: {{{send}}}}}}}}}"
        if where == "loop"
        else f"s: {{type: http, config: {{{send}, concurrency: 3}}}}"
    )

    assert await run_to_output(project, file, make_numbered_items(6)) == make_numbered_items(6)


async def test_after_a_failure_writes_in_flight_finish_and_nothing_new_starts(
    project, write_workflow, http_server
):
    arrived, failed = threading.Barrier(2, timeout=20), threading.Event()

    def handle_request(request):
        arrived.wait()
        return Response(400, "no") if request.json["n"] == 0 else (failed.wait(20), request.json)[1]

    http_server.routes["/"] = handle_request
    file = write_workflow(f"""
        each:
          type: loop
          config: {{concurrency: 2}}
          nodes:
            send: {{type: http, config: {{method: POST, url: '{http_server.url}', json: '=$json'}}}}
            after: {{type: set}}
    """)

    await run_to_failure(
        project, file, make_numbered_items(5), on_step=lambda s: s.error and failed.set()
    )

    assert len(http_server.requests) == 2
    assert await get_step_statuses(project) == {
        "start": "completed",
        "each": "failed",
        "each/0/send": "failed",
        "each/1/send": "completed",
    }


async def test_a_call_runs_in_the_same_run_with_its_own_variables(project, write_workflow):
    write_workflow(
        """
        variables: {add: 0, times: 2}
        nodes:
          start: {type: manual}
          sum: {type: set, config: {fields: {n: '=$json.n * $vars.times + $vars.add'}}}
        """,
        "sub",
    )
    file = write_workflow(
        "sub: {type: call, config: {workflow: sub.flow.yaml, variables: {add: '=1 + 1'}}}"
    )

    assert await run_to_output(project, file, make_numbered_items(2)) == [{"n": 2}, {"n": 4}]
    assert list(await get_step_statuses(project)) == ["start", "sub", "sub/start", "sub/sum"]


async def test_calls_have_a_depth_limit(project, write_workflow):
    error = await run_to_failure(
        project, write_workflow("again: {type: call, config: {workflow: main.flow.yaml}}")
    )

    assert "limits.call_depth" in error.message


@pytest.mark.parametrize(
    ("limit", "node"),
    [
        ("items", "{type: code, config: {source: 'return Array(11).fill({})'}}"),
        ("iterations", "{type: loop, config: {times: 11}, nodes: {b: {type: set}}}"),
    ],
)
async def test_a_limit_is_adjustable_and_named(project_directory, write_workflow, limit, node):
    (project_directory / "dejarun.toml").write_text(f"[limits]\n{limit} = 10")
    async with Project(project_directory) as project:
        assert (
            f"limits.{limit}"
            in (await run_to_failure(project, write_workflow(f"a: {node}"))).message
        )


HALF = "type: set, config: {fields: {half: '=$json.n === 1 ? $json.no.x : $json.n / 2'}}"


@pytest.mark.parametrize("node", [HALF, f"type: loop, nodes: {{inner: {{{HALF}}}}}"])
async def test_continue_and_route_pass_failed_items_on_marked(project, write_workflow, node):
    continued = await run_to_output(
        project, write_workflow(f"a: {{{node}, on_error: continue}}"), make_numbered_items(3)
    )
    routed = write_workflow(f"""
        a: {{{node}, on_error: route}}
        b: {{type: set, from: a.error, config: {{keep: false, fields: {{n: "=$('start').item.json.n"}}}}}}
    """)

    assert [json.get("half", "none") for json in continued] == [0, "none", 1]
    assert "`no` is missing" in continued[1]["error"]["message"]
    assert await run_to_output(project, routed, make_numbered_items(3)) == [{"n": 1}]


async def test_stop_branch_runs_what_is_independent_and_then_fails(project, write_workflow):
    file = write_workflow("""
        variables: {ok: false}
        nodes:
          start: {type: manual}
          risky: {type: set, on_error: stop_branch, config: {fields: {a: '=$vars.ok || $json.no'}}}
          dependent: {type: set, when_empty: run}
          independent: {type: set, from: start}
          reader: {type: set, config: {fields: {a: "=$('risky').item.json.a"}}}
    """)

    assert (await run_to_failure(project, file)).step == "risky"
    assert list((await get_step_statuses(project)).values()) == [
        "completed",
        "failed",
        "skipped",
        "completed",
        "skipped",
    ]
    assert get_json_values((await resume_run(project, variables={"ok": True})).output) == [
        {"a": True}
    ]


@pytest.mark.parametrize("on_error", ["fail", "stop_branch", "continue", "route"])
async def test_a_node_that_fails_once_passes_on_its_second_result(
    project, write_workflow, http_server, on_error
):
    replies = iter([{"n": 0}, Response(503, "busy", {"Retry-After": "0"}), {"n": 1}])
    http_server.routes["/"] = lambda _: next(replies)
    file = write_workflow(f"""
        send:
          type: http
          on_error: {on_error}
          retry: {{tries: 2, delay: 0}}
          config: {{method: POST, url: '{http_server.url}', json: '=$json'}}
        after: {{type: set}}
    """)

    assert await run_to_output(project, file, make_numbered_items(2)) == make_numbered_items(2)
    assert http_server.posted == [{"n": 0}, {"n": 1}, {"n": 1}]
    [tried] = (await project.record("last")).step("send").messages.tries
    assert tried.item == 1


async def test_retry_waits_as_long_as_it_is_asked_to(project, write_workflow, http_server):
    replies = iter([Response(429, "busy", {"Retry-After": "1"}), {}])
    http_server.routes["/"] = lambda _: next(replies)

    await run_to_output(
        project,
        write_workflow(
            f"a: {{type: http, retry: {{delay: 0}}, config: {{url: '{http_server.url}'}}}}"
        ),
    )

    assert (await project.record("last")).step("a").seconds >= 1


async def test_two_identical_items_are_two_writes_with_keys_of_their_own(
    project, write_workflow, http_server
):
    file = write_workflow(
        f"a: {{type: http, config: {{method: POST, url: '{http_server.url}', json: '=$step.key'}}}}"
    )

    await run_to_output(project, file, [{"n": 1}, {"n": 1}])

    assert len(set(http_server.posted)) == 2


@pytest.mark.parametrize("reply", [DISCONNECT, Response(502, ""), Response(504, ""), "late"])
async def test_doubt_stops_the_run_whatever_on_error_and_retry_say(
    project, write_workflow, http_server, reply
):
    over = threading.Event()
    http_server.routes["/"] = (lambda _: over.wait(20)) if reply == "late" else reply
    file = write_workflow(f"""
        each:
          type: loop
          on_error: continue
          nodes:
            send:
              type: http
              on_error: continue
              retry: {{delay: 0}}
              timeout: {0.5 if reply == "late" else 20}
              config: {{method: POST, url: '{http_server.url}'}}
    """)

    result = await project.run(file, make_numbered_items(2))
    over.set()

    assert (result.error.kind, result.needs_decision, len(http_server.requests)) == (
        "in-doubt",
        True,
        1,
    )


async def test_retry_in_doubt_sends_again_with_the_same_key(project, write_workflow, http_server):
    replies = iter([DISCONNECT, {}])
    http_server.routes["/"] = lambda _: next(replies)
    file = write_workflow(f"""
        send:
          type: http
          retry: {{delay: 0, in_doubt: true}}
          config: {{method: POST, url: '{http_server.url}', json: '=$step.key'}}
    """)

    await run_to_output(project, file)

    assert http_server.posted == [http_server.posted[0]] * 2


async def test_timeout_ends_a_block(project, write_workflow):
    file = write_workflow(
        "l: {type: loop, timeout: 50ms, nodes: {nap: {type: wait, config: {seconds: 60}}}}"
    )

    error = await run_to_failure(project, file)

    assert (error.step, error.kind) == ("l", "timeout")
