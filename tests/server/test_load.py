"""Kills, overload and shutdown."""

import http.client
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

from tests.support.polling import wait_until


def test_after_sigkill_every_accepted_request_is_in_history(serve, hook, post, http_server):
    hook(post)
    server, accepted, numbers = serve("[server]\nmax_running = 2"), {}, count()

    def send_until_disconnected(_):
        with suppress(OSError, http.client.HTTPException):
            for number in numbers:
                if (answer := server.post_webhook("main", number)).status == 202:
                    accepted[answer.json["run"]] = number

    with ThreadPoolExecutor(8) as pool:
        pool.map(send_until_disconnected, range(8))
        wait_until(lambda: len(accepted) > 150)
        server.stop(signal.SIGKILL)

    again = serve()
    wait_until(lambda: {run["status"] for run in again.list_runs()} <= {"completed", "failed"})
    statuses = {run["run"]: run["status"] for run in again.list_runs()}
    assert accepted.keys() <= statuses.keys()
    interrupted = [run for run, status in statuses.items() if status == "failed"]
    assert len(interrupted) <= 2
    for run in interrupted:
        resumed = again.call_api(
            "POST", f"/executions/{run}/resume", {"in_doubt": "skip", "wait": True}
        )
        assert resumed.json["status"] == "completed"
    assert len(http_server.posted) == len(set(http_server.posted))
    assert {n for run, n in accepted.items() if run not in interrupted} <= set(http_server.posted)


def test_overload_gets_503_and_what_was_accepted_still_runs(serve, hook, post, http_server):
    may_answer = threading.Event()
    http_server.routes["/"] = lambda _: {"ok": may_answer.wait(60)}
    hook(post)
    server = serve("[server]\nmax_running = 1\nmax_queued = 2")

    answers = [server.post_webhook("main", n) for n in range(5)]

    assert [answer.status for answer in answers] == [202, 202, 202, 503, 503]
    assert answers[-1].headers["Retry-After"] == "1"
    may_answer.set()
    wait_until(lambda: http_server.posted == [0, 1, 2])


def test_sigterm_lets_a_write_finish_and_the_next_server_goes_on(serve, hook, post, http_server):
    may_answer = threading.Event()
    http_server.routes["/"] = lambda request: {"body": may_answer.wait(60) and request.json + 1}
    hook(post, post.replace("post:", "second:"))
    server = serve()
    run = server.post_webhook("main", 1).json["run"]
    wait_until(lambda: http_server.posted)

    server.process.terminate()
    wait_until(lambda: "stopping" in server.log)
    may_answer.set()

    assert (server.process.wait(60), http_server.posted) == (0, [1])
    serve().wait_for(run, "completed")
    assert http_server.posted == [1, 2]


def test_a_heavy_expression_holds_up_no_other_run(serve, hook):
    hook("spin: {type: code, timeout: 1h, config: {source: 'for (;;);'}}", name="heavy")
    hook("answer: {type: respond, config: {json: '=1 + 1'}}")
    server = serve()
    heavy = [server.post_webhook("heavy").json["run"] for _ in range(2)]
    assert server.post_webhook("main").json == 2
    for run in heavy:
        canceled = server.call_api("POST", f"/executions/{run}/cancel", {"wait": True})
        assert canceled.json["status"] == "canceled"
