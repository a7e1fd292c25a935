import pytest

from tests.conftest import DEJARUN
from tests.support.lsp_client import LspClient, LspError


def test_request_after_shutdown_gets_invalid_request():
    client = LspClient([DEJARUN, "lsp"])
    try:
        client.send_request("shutdown", None)
        with pytest.raises(LspError, match="-32600"):
            client.send_request("dejarun/tree", {}, timeout=10)
    finally:
        client.send_notification("exit", None)
        exit_status = client.process.wait(20)
        client.close()
    assert exit_status == 0
