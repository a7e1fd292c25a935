"""Times each Slack action through a real `dejarun bot` process, against the fake Slack server.

    python -m benchmarks.slack [--json]

Exits with 1 if any acknowledgement took more than 100 ms, also while slow re-runs are going.
"""

import argparse
import asyncio
import contextlib
import json
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from tests.support.fake_http_server import FakeHttpServer
from tests.support.slack import FakeSlack
from tests.support.slack.team import EDITOR, OPERATOR, Team
from tests.support.tools import DEJARUN

ACK_TARGET_MS = 100
REPEATS = 3
# Items, how many of them make an iteration, and the characters of text in each.
SIZES = {
    "5 iterations": (5, 1, 20),
    "1,000 iterations": (1000, 1, 20),
    "10,000 iterations": (10_000, 1, 20),
    "10,000 items": (20_000, 10_000, 200),
    "1 MB item": (2, 1, 2**20),
}
WORKFLOW = """\
nodes:
  start:
    type: manual
  each:
    type: loop
    config:
      batch: BATCH
    nodes:
      title:
        type: set
        config:
          fields:
            title: ={{ $json.topic.name.trim() }}
  first:
    type: code
    config:
      source: "return [{count: $input.all().length}]"
  publish:
    type: http
    config:
      method: POST
      url: SITE/posts
      json: ={{ $json }}
"""
FIX = "$json.topic.name", "($json.topic.name ?? $json.topic.title)"
SLOW = "(() => { for (let n = 0; n < 1e8; n++); })()"


class Stopwatch:
    def __init__(self, slack):
        self.slack = slack
        self.answers = defaultdict(list)
        self.acks = defaultdict(list)

    async def time(self, name, action):
        acked, started = len(self.slack.ack_times), time.perf_counter()
        result = await action
        self.answers[name].append(time.perf_counter() - started)
        self.acks[name] += self.slack.ack_times[acked:]
        return result

    def rows(self, size):
        return [
            {
                "size": size,
                "action": name,
                "answer_ms": round(statistics.median(seconds) * 1000, 1),
                "worst_ack_ms": round(max(self.acks[name], default=0) * 1000, 1),
            }
            for name, seconds in self.answers.items()
        ]


async def spawn_dejarun(directory, *arguments):
    quiet = asyncio.subprocess.DEVNULL
    return await asyncio.create_subprocess_exec(
        DEJARUN, *arguments, cwd=directory, stdout=quiet, stderr=quiet
    )


@contextlib.asynccontextmanager
async def create_failed_run(size, site):
    count, batch, length = SIZES[size]
    items = [{"topic": {"name": f" é{n} "}, "text": "語x" * (length // 2)} for n in range(count)]
    items[-1]["topic"] = {"title": "last"}
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        text = WORKFLOW.replace("BATCH", str(batch)).replace("SITE", site.url)
        (directory / "main.flow.yaml").write_text(text)
        (directory / "input.json").write_text(json.dumps(items))
        async with FakeSlack() as slack:
            team = Team(slack, directory)
            bot = await spawn_dejarun(directory, "bot")
            try:
                await slack.wait_until(lambda: slack.sockets)
                await (
                    await spawn_dejarun(directory, "run", "main.flow.yaml", "--input", "input.json")
                ).wait()
                yield team
            finally:
                bot.terminate()
                await bot.wait()
            assert slack.violations == []


async def time_clicks_during(team, slow):
    """Time repeated clicks until `slow` is done."""
    task = asyncio.ensure_future(slow)
    while not task.done():
        await team.slack.send_command(OPERATOR, "help")
        await asyncio.wait([task], timeout=0.05)
    await task


async def measure_actions(size, site):
    async with create_failed_run(size, site) as team:
        watch, slack = Stopwatch(team.slack), team.slack
        alert = await watch.time("alert, from the run's end", team.wait_for_alert("title"))
        for _ in range(REPEATS):
            for label, containing in {
                "Show input": "Input",
                "Re-run node": "still failing",
                "Pick iteration": "iteration",
            }.items():
                await watch.time(label, team.click_control(EDITOR, alert, label, containing))
            modal = await watch.time("Edit: open", team.open_editor(alert))
            submit = slack.submit_modal(EDITOR, config=modal.fields["config"].replace(*FIX))
            await watch.time(
                "Edit: re-run and patch", team.wait_for_response(EDITOR, submit, "Patch")
            )
            for text, containing in {"runs": "failed", "show last": "steps"}.items():
                await watch.time(f"/dejarun {text}", team.send_command(EDITOR, text, containing))
        fixed = next(m for m in slack.list_private_messages(EDITOR) if "Edit again" in m.controls)
        for label in ("Check all iterations", "Check last 20 runs"):
            checking = team.click_control(EDITOR, fixed, label, "1 fixed")
            await watch.time(f"{label}, with others clicking", time_clicks_during(team, checking))
        slow = team.edit_config(alert, "$json.topic.name", SLOW, "still failing")
        await watch.time("a slow re-run, with others clicking", time_clicks_during(team, slow))

        file = team.directory / "main.flow.yaml"
        file.write_text(file.read_text().replace(*FIX))
        resuming = team.click_control(EDITOR, alert, "Resume", "completed")
        await watch.time("Resume, with others clicking", time_clicks_during(team, resuming))
        for _ in range(REPEATS):
            asking = team.send_command(EDITOR, "rerun last publish", "Send this request?")
            question = await watch.time("question before a write", asking)
            await watch.time(
                "Confirm", team.click_control(EDITOR, question, "Confirm", "is unchanged")
            )
        return watch.rows(size)


async def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--only", choices=SIZES, action="append")
    args = parser.parse_args()
    with FakeHttpServer() as site:
        rows = [row for size in args.only or SIZES for row in await measure_actions(size, site)]
    worst = max(row["worst_ack_ms"] for row in rows)
    if args.json:
        print(json.dumps({"rows": rows, "worst_ack_ms": worst}))
    else:
        print(f"{'size':<20}{'action':<46}{'answer, ms':>12}{'worst ack, ms':>16}")
        for row in rows:
            print("{size:<20}{action:<46}{answer_ms:>12}{worst_ack_ms:>16}".format(**row))
        verdict = "met" if worst <= ACK_TARGET_MS else "MISSED"
        print(f"Worst acknowledgement: {worst} ms. The target of {ACK_TARGET_MS} ms is {verdict}.")
    return int(worst > ACK_TARGET_MS)


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
