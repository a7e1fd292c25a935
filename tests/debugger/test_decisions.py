"""Answering the questions of a resume in the debug console."""

import pytest

from tests.debugger.conftest import RequestFailed
from tests.support.doubts import append_comment, write_workflow_with_doubt


def test_an_answer_is_void_after_an_edit(debugger, write_workflow, http_server):
    file = write_workflow_with_doubt(write_workflow, http_server)
    assert debugger.start_session(file)[0] == "exception"
    with pytest.raises(RequestFailed, match=r"\.retry --in-doubt retry\|skip"):
        debugger.evaluate_expression(".retry")
    append_comment(file)
    with pytest.raises(RequestFailed, match="has changed since you were asked"):
        debugger.evaluate_expression(".retry --in-doubt retry")
    assert http_server.posted == ["a", "b"]

    debugger.evaluate_expression(".retry --in-doubt retry")

    assert (debugger.wait_for_stop(), http_server.posted) == (0, ["a", "b", "b"])
    assert "1 write in doubt: sent again" in debugger.console
