import pytest

from tests.support.model_server import ModelServer


@pytest.fixture
def model_server():
    with ModelServer() as server:
        yield server
