"""Not twice and No leaks for PostgreSQL, SMTP and IMAP."""

import json
import random
from base64 import b64encode
from collections import Counter
from urllib.parse import quote

import pytest

from dejarun import NeedsDecision, Project, encode_json
from tests.promises.test_at_most_once import KILLS, POINTS, victim  # noqa: F401
from tests.promises.test_secret_masking import dump_history_text
from tests.support import mail
from tests.support.postgres import PASSWORD

INSERT = {"connection": "db", "query": "INSERT INTO t VALUES (:key)"}
MESSAGE = {"credential": "mail", "from": "shop@example.com", "to": "a@example.com"}
KEY = "key-{{ $json.n }}"
WRITERS = {
    "statement": {"type": "sql", "config": {**INSERT, "params": {"key": KEY}}},
    "batch": {"type": "sql", "config": {**INSERT, "rows": [{"key": KEY}]}},
    "email": {"type": "email.send", "config": {**MESSAGE, "subject": KEY}},
}


@pytest.fixture
def smtp_server():
    with mail.SmtpServer() as server:
        yield server


@pytest.fixture
def project_directory(tmp_path, postgres, smtp_server):
    (tmp_path / "dejarun.toml").write_text('[credentials.pg]\ntype = "postgres"\nenv = "PG_URL"')
    (tmp_path / ".env").write_text(f"PG_URL={postgres.url}")
    smtp_server.declare_credential(tmp_path, "mail")
    postgres.execute("CREATE TABLE t (key text)")
    return tmp_path


@pytest.mark.timeout(120 + KILLS)
@pytest.mark.parametrize("writer", WRITERS)
async def test_sigkill_at_any_moment_writes_nothing_twice(
    project, project_directory, postgres, smtp_server, victim, writer  # noqa: F811
):  # fmt: skip
    opener = (
        {"db": {"type": "sql.open", "config": {"credential": "pg"}}} if writer != "email" else {}
    )
    nodes = {"start": {"type": "manual"}, **opener, "write": WRITERS[writer]}
    (project_directory / "main.flow.yaml").write_text(json.dumps({"nodes": nodes}))
    expected_keys = {f"key-{number}" for number in range(4)}
    # `after-step` precedes the first write, so the kills cycle through the other points.
    points, generator, kill_count = POINTS[:-1], random.Random(writer), 0
    while kill_count < KILLS // 8:
        postgres.execute("DELETE FROM t")
        smtp_server.envelopes.clear()
        run, doubted_keys, earlier_runs = None, set(), await project.runs(limit=1)
        while True:
            point = points[kill_count % len(points)]
            delay = generator.uniform(0.0001, 0.01) if kill_count // len(points) % 2 else 0
            if not victim(str(project_directory), run, point, generator.randrange(2), delay):
                break
            kill_count += 1
            if await project.runs(limit=1) == earlier_runs:  # it died before its first commit
                continue
            record = await project.record("last")
            run = record.id
            if record.info.status == "completed":
                break
            doubts = [effect for effect in await record.effects() if effect.in_doubt]
            if not delay:
                assert (
                    len(doubts) == (point in ("after-intent", "after-send"))
                    or point == "after-reply"
                )
            for doubt in doubts:
                with pytest.raises(NeedsDecision, match="may or may not have happened"):
                    await project.resume(run)
                request = await record.step_index.payloads.load_payload(doubt.request, json.loads)
                doubted_keys |= {key for key in expected_keys if key in str(request)}
        arrived = Counter(message["subject"] for message in smtp_server.messages)
        arrived.update(key for (key,) in postgres.execute("SELECT key FROM t"))
        assert (await project.find_run("last")).status == "completed"
        assert set(arrived.values()) <= {1}, "a write came twice"
        assert arrived.keys() | doubted_keys == expected_keys, "a write is missing"


async def test_no_leaks_when_a_server_echoes_a_password(
    project_directory, postgres, smtp_server, write_workflow, dejarun
):
    login = b64encode(f"\0{mail.USERNAME}\0{mail.PASSWORD}".encode()).decode()
    echo = f"{mail.PASSWORD} {quote(mail.PASSWORD, safe='')} {login}"
    replies = iter([f"250 {echo}", f"554 {echo}"])
    smtp_server.on_message = lambda _: next(replies)
    postgres.execute("INSERT INTO t VALUES (%s), (%s)", [postgres.url, PASSWORD])
    message = json.dumps({**MESSAGE, "subject": "Hi", "into": "sent"})
    file = write_workflow(f"""
        accepted: {{type: email.send, config: {message}}}
        refused: {{type: email.send, on_error: continue, config: {message}}}
        db: {{type: sql.open, config: {{credential: pg}}}}
        read: {{type: sql, config: {{connection: db, query: 'SELECT key, key::bytea AS data, to_jsonb(t) FROM t'}}}}
        write: {{type: sql, config: {{connection: db, query: 'UPDATE t SET key = key RETURNING key'}}}}
        last: {{type: sql, config: {{connection: db, query: 'SELECT key::int FROM t'}}}}
    """)
    async with Project(project_directory) as project:
        result = await project.run(file)
        rerun = await project.rerun(file, "read")
    assert result.error.step == "last" and "[secret:pg]" in result.error.message
    history_text = dump_history_text(project_directory)
    assert "[secret:mail]" in history_text
    text = history_text + encode_json([result.error, rerun.outputs]).decode() + dejarun("events")
    for trace in (PASSWORD, mail.PASSWORD[-4:], login[8:20]):
        assert trace not in text
