"""Each example, run as its user would, against loopback."""

import shutil
import tomllib

import pytest

from tests.support.fake_http_server import Response
from tests.support.tools import REPOSITORY


@pytest.fixture
def run(dejarun, project_directory, http_server):
    shutil.copytree(REPOSITORY / "examples", project_directory, dirs_exist_ok=True)

    def run_example(name, *arguments, **options):
        return dejarun(
            "run",
            f"{name}.flow.yaml",
            "--json",
            "--var",
            f"api={http_server.url}",
            *arguments,
            **options,
        )

    return run_example


def test_paging_an_api_into_sqlite(run, http_server):
    def serve_orders(request):
        if "page=2" in request.path:
            return [{"id": 3, "customer": "O'Hara", "total": 5}]
        first = [{"id": n, "customer": "a", "total": 1.5} for n in (1, 2)]
        return Response(200, first, {"Link": '</orders?page=2>; rel="next"'})

    http_server.routes["/orders"] = serve_orders
    for _ in range(2):
        assert run("orders-to-sqlite")["output"] == [{"json": {"orders": 3, "revenue": 8}}]


def test_a_csv_report(run, dejarun, project_directory):
    dejarun("run", "csv-report.flow.yaml")
    lines = (project_directory / "revenue.csv").read_text().splitlines()
    assert lines == ["region,orders,revenue", "West,1,300.1", "North,2,140.2", "South,1,80"]


def test_polling_until_ready(run, project_directory, http_server):
    states = iter(["working", "working", "ready"])
    http_server.routes |= {
        "/exports": {"id": 7},
        "/exports/7": lambda _: {"id": 7, "state": next(states), "url": f"{http_server.url}/7.zip"},
        "/7.zip": Response(200, b"PK\xff"),
    }
    run("poll-until-ready", "--var", "pause=1ms")
    assert ((project_directory / "export.zip").read_bytes(), len(http_server.requests)) == (
        b"PK\xff",
        5,
    )


def test_an_approval_before_publishing(run, dejarun, http_server):
    http_server.routes["/drafts"] = [
        {"title": "a", "due": "2020-01-01"},
        {"title": "b", "due": "2999-01-01"},
    ]
    paused = run("approve-then-publish", status=3)
    assert (paused["waiting"]["message"], http_server.posted) == ("Publish a?", [])
    dejarun("approve", "last")
    assert http_server.posted == [{"title": "a"}]


def test_a_python_node_type_is_found_by_its_entry_point(
    run, dejarun, write_workflow, project_directory, monkeypatch
):
    package = project_directory / "python-node"
    declared = tomllib.loads((package / "pyproject.toml").read_text())["project"]["entry-points"]
    [(group, entries)] = declared.items()
    (package / "slugs-1.0.dist-info").mkdir()  # as an installer leaves it
    (package / "slugs-1.0.dist-info/METADATA").write_text("Name: slugs\nVersion: 1.0")
    (package / "slugs-1.0.dist-info/entry_points.txt").write_text(
        f"[{group}]\nslug = {entries['slug']}"
    )
    monkeypatch.setenv("PYTHONPATH", str(package))
    file = write_workflow("it: {type: slug, config: {text: 'Déjà run!'}}")

    assert dejarun("run", file, "--json")["output"] == [{"json": {"slug": "deja-run"}}]
    assert dejarun("rerun", file, "it", "--json")["results"][0]["verdict"] == "same"
    assert "What to make a slug of." in dejarun("nodes", "slug")
