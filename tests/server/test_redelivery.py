"""A redelivered request starts no second run."""

import sqlite3
from contextlib import closing

import pytest

from tests.support.polling import wait_until

BY_EVENT_ID = "idempotency_key: '={{ $json.body.id }}'"


def get_run(answer):
    assert answer.status == 202, answer.body
    return answer.json["run"]


def test_a_delivery_header_is_an_idempotency_key(serve, hook):
    hook()
    server = serve()
    for header in ("X-GitHub-Delivery", "webhook-id"):
        first = get_run(server.post_webhook("main", {"attempt": 1}, {header: "a"}))
        assert get_run(server.post_webhook("main", {"attempt": 2}, {header: "a"})) == first
        assert get_run(server.post_webhook("main", {"attempt": 1}, {header: "b"})) != first
    assert len(server.list_runs()) == 4


def test_an_expression_is_an_idempotency_key(serve, hook):
    hook(config=BY_EVENT_ID)
    hook(name="optional", config="idempotency_key: '={{ $json.body.id ?? null }}'")
    hook(name="masked", config="idempotency_key: '={{ $json.headers.cookie }}'")
    hook(name="joined", config="idempotency_key: '{{ $json.body.id }}-{{ $json.body.type }}'")
    server = serve()

    first = get_run(server.post_webhook("main", {"id": 1, "pending": 2}, {"webhook-id": "a"}))
    assert (
        get_run(server.post_webhook("main", {"id": 1, "pending": 1}, {"webhook-id": "b"})) == first
    )
    assert get_run(server.post_webhook("main", {"id": 2})) != first
    assert len({get_run(server.post_webhook("optional", {})) for _ in range(2)}) == 2
    assert (
        len({get_run(server.post_webhook("masked", {}, {"Cookie": value})) for value in "aba"}) == 2
    )
    for path in ("main", "joined"):
        refusal = server.post_webhook(path, {"type": "paid"})
        assert (refusal.status, b"idempotency_key" in refusal.body) == (400, True)
    assert len(server.list_runs()) == 6


@pytest.mark.parametrize("key", ["id", "'={{ 1 }}'"])
async def test_check_rejects_a_constant_idempotency_key(project, hook, key):
    hook(config=f"idempotency_key: {key}")
    [problem] = await project.check()
    assert "reads the request" in problem.message


def test_a_key_outlives_its_pruned_run_for_seven_days(serve, hook, dejarun, project_directory):
    hook("answer: {type: respond, config: {json: =$json.body}}", config=BY_EVENT_ID)
    server = serve()
    first = server.post_webhook("main", {"id": 1})
    wait_until(lambda: server.list_runs("status=completed"))

    def prune_after_days(day_count):
        with closing(sqlite3.connect(project_directory / ".dejarun/history.db")) as db, db:
            db.execute("UPDATE run_keys SET pruned_at = pruned_at - ?", (day_count * 86400,))
        dejarun("prune", "--keep", "0", "--yes")

    prune_after_days(0)
    prune_after_days(6.9)
    repeat = server.post_webhook("main", {"id": 1})
    assert (repeat.json, repeat.headers["Dejarun-Run"]) == ({"id": 1}, first.headers["Dejarun-Run"])
    assert server.list_runs() == []

    prune_after_days(0.2)
    assert (
        server.post_webhook("main", {"id": 1}).headers["Dejarun-Run"]
        != first.headers["Dejarun-Run"]
    )


def test_a_key_survives_a_rename_or_a_path_change(serve, write_workflow):
    def write_version(name, trigger_id, path, marker_path):
        nodes = (
            f"nodes:\n  {trigger_id}: {{type: webhook, config: {{path: {path}}}}}\n"
            f"  marker: {{type: webhook, config: {{path: {marker_path}}}}}\n"
        )
        write_workflow(f"name: {name}\n{nodes}", "main")

    def deliver_after_reload(path, marker_path):
        wait_until(lambda: server.post_webhook(marker_path, {}).status == 202)
        return get_run(server.post_webhook(path, {}, {"webhook-id": "a"}))

    write_version("orders", "start", "orders", "v1")
    server = serve()
    first = deliver_after_reload("orders", "v1")
    write_version("orders", "start", "purchases", "v2")
    assert deliver_after_reload("purchases", "v2") == first
    write_version("shop", "order", "orders", "v3")
    assert deliver_after_reload("orders", "v3") == first
    assert get_run(server.post_webhook("v3", {}, {"webhook-id": "a"})) != first
