"""Not twice: a write's intent is committed with a sync before the request is sent."""

import sqlite3

from dejarun.storage.sqlite.connection import Connection
from tests.support.histories import connect_to_history
from tests.support.runs import make_numbered_items, run_to_output

SYNCHRONOUS_FULL = 2


def observe_sqlite_intents(monkeypatch):
    """Return a function that counts the intents that are on disk.

    SQLite syncs the WAL at a commit only if `PRAGMA synchronous` is FULL or higher.
    """
    synced_intent_counts = [0]

    class ObservedConnection(Connection):
        def __exit__(self, *exception):
            result = super().__exit__(*exception)
            if self.execute("PRAGMA synchronous").fetchone()[0] >= SYNCHRONOUS_FULL:
                synced_intent_counts.extend(self.execute("SELECT count(*) FROM effects").fetchone())
            return result

    connect = sqlite3.connect
    monkeypatch.setattr(
        sqlite3,
        "connect",
        lambda *args, **kw: connect(*args, **kw | {"factory": ObservedConnection}),
    )
    return lambda: synced_intent_counts[-1]


def observe_postgres_intents(project_directory):
    """Like `observe_sqlite_intents`, in a database whose default is not to sync commits."""
    with connect_to_history(project_directory) as connection:
        connection.execute(f"ALTER DATABASE {connection.info.dbname} SET synchronous_commit = off")
        connection.execute(
            """
            CREATE FUNCTION public.store_mode() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                NEW.confirmed_by = current_setting('synchronous_commit'); RETURN NEW;
            END $$;
            CREATE TRIGGER store_mode BEFORE INSERT ON effects
                FOR EACH ROW EXECUTE FUNCTION public.store_mode()
            """
        )

    def count_intents():
        with connect_to_history(project_directory) as connection:
            query = "SELECT count(*) FROM effects WHERE confirmed_by = 'on'"
            return connection.execute(query).fetchone()[0]

    return count_intents


async def test_intent_is_synced_before_each_write(
    project, write_workflow, http_server, monkeypatch, history_backend
):
    if history_backend == "sqlite":
        count_intents = observe_sqlite_intents(monkeypatch)
    else:
        await project.runs()  # creates the schema
        count_intents = observe_postgres_intents(project.root)
    http_server.routes["/"] = lambda request: {"synced": count_intents()}
    file = write_workflow(
        f"send: {{type: http, config: {{method: POST, url: '{http_server.url}', json: {{}}}}}}"
    )

    replies = await run_to_output(project, file, make_numbered_items(3))

    assert replies == [{"synced": 1}, {"synced": 2}, {"synced": 3}]
