"""The storage contract suite. Every test runs on each back end in `BACKENDS`."""

import pytest
from psycopg.conninfo import conninfo_to_dict

from dejarun.storage.store import History

# Each function takes pytest's `request` and returns the location of an empty history.
BACKENDS = {
    "sqlite-file": lambda request: request.getfixturevalue("tmp_path") / "history.db",
    "sqlite-memory": lambda request: None,
    "postgres": lambda request: conninfo_to_dict(request.getfixturevalue("postgres").url),
}


@pytest.fixture(params=BACKENDS)
def location(request):
    return BACKENDS[request.param](request)


@pytest.fixture
async def history(location):
    history = History(location)
    yield history
    await history.close()


@pytest.fixture
async def other_history(location, history):
    """A second client of the same history, as another process would have."""
    if location is None:
        yield history  # an in-memory history has one client
        return
    other_history = History(location)
    yield other_history
    await other_history.close()
