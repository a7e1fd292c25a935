"""The examples that use PostgreSQL and e-mail, with real servers."""

import shutil
from decimal import Decimal
from urllib.parse import parse_qs, urlsplit

from dejarun import Project
from tests.support.mail import SmtpServer
from tests.support.tools import REPOSITORY


async def test_the_sync_continues_from_its_high_water_mark(
    project_directory, postgres, http_server, monkeypatch
):
    file = shutil.copy(REPOSITORY / "examples/orders-to-postgres.flow.yaml", project_directory)
    settings = '[credentials.warehouse]\ntype = "postgres"\nenv = "DATABASE_URL"'
    (project_directory / "dejarun.toml").write_text(settings)
    monkeypatch.setenv("DATABASE_URL", postgres.url)
    first, second = "2024-03-01T00:00:00.000001Z", "2024-03-02T00:00:00.000000Z"
    nights = [
        ([(1, "0.10", first), (2, "5.00", first)], "completed"),
        ([(3, "not a number", second)], "failed"),
        ([(2, "7.25", second)], "completed"),
        ([], "completed"),
    ]
    async with Project(project_directory) as project:
        for orders, expected_status in nights:
            http_server.routes["/orders"] = [
                {"id": id, "customer": "Ada", "total": total, "updated_at": updated_at}
                for id, total, updated_at in orders
            ]
            result = await project.run(file, variables={"api": http_server.url})
            assert result.status == expected_status, result.error
    marks = [
        parse_qs(urlsplit(each.path).query)["updated_since"][0] for each in http_server.requests
    ]
    assert marks == ["1970-01-01T00:00:00Z", first, first, second]
    rows = postgres.execute("SELECT id, total FROM orders ORDER BY id")
    assert rows == [(1, Decimal("0.10")), (2, Decimal("7.25"))]


async def test_the_report_arrives_as_one_message_with_the_workbook(project_directory):
    file = shutil.copy(REPOSITORY / "examples/report-by-email.flow.yaml", project_directory)
    shutil.copy(REPOSITORY / "examples/sales.csv", project_directory)
    with SmtpServer("tls") as server:
        server.declare_credential(project_directory, "mail")
        async with Project(project_directory) as project:
            assert (await project.run(file)).error is None
    [message] = server.messages
    [part] = message.iter_attachments()
    assert part.get_filename() == "revenue.xlsx"
    assert part.get_content() == (project_directory / "revenue.xlsx").read_bytes()
