"""Path parameters, OPTIONS and `cors`."""

import pytest

from tests.support.server import Server

ORIGIN = "https://shop.example"
CONFIGS = {
    "order": "path: 'orders/:id', method: GET",
    "latest": "path: orders/latest, method: GET",
    "delete": "path: 'orders/:id', method: DELETE",
    "item": "path: 'orders/:id/items/:item'",
    "anything": "path: ':kind/:id', method: GET",
    "options": "path: custom, method: OPTIONS",
    "form": f"path: form, cors: ['{ORIGIN}/'], credential: key",
    "public": "path: public, cors: '*'",
}
PREFLIGHT = {
    "Origin": ORIGIN,
    "Access-Control-Request-Method": "POST",
    "Access-Control-Request-Headers": "authorization",
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("routing")
    (directory / "dejarun.toml").write_text(
        '[credentials.key]\ntype = "bearer"\nenv = "KEY"\nhosts = []'
    )
    for name, config in CONFIGS.items():
        (directory / f"{name}.flow.yaml").write_text(
            f"nodes:\n  hook: {{type: webhook, config: {{{config}}}}}\n"
            f"  reply: {{type: respond, config: {{json: [{name}, '={{{{ $json.params ?? null }}}}']}}}}"
        )
    with Server(directory, env={"KEY": "webhook-password"}) as started:
        yield started


@pytest.mark.parametrize(
    ("method", "path", "expected"),
    [
        ("GET", "orders/42", ["order", {"id": "42"}]),
        ("GET", "orders/a%2Fb%20%C3%A9%2525/", ["order", {"id": "a/b é%25"}]),
        ("GET", "orders/latest", ["latest", None]),
        ("DELETE", "orders/latest", ["delete", {"id": "latest"}]),
        ("POST", "orders/1/items/2", ["item", {"id": "1", "item": "2"}]),
        ("GET", "users/1", ["anything", {"kind": "users", "id": "1"}]),
        ("OPTIONS", "custom", ["options", None]),
    ],
)
def test_the_most_specific_route_gets_the_parameters(server, method, path, expected):
    assert server.send_request(method, f"/webhook/{path}").json == expected


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", "orders", 404),
        ("POST", "orders//items/2", 404),
        ("PUT", "orders/1", 405),
        ("HEAD", "orders/1", 200),
        ("OPTIONS", "orders/1", 204),
    ],
)
def test_other_requests_start_no_run(server, method, path, status):
    response = server.send_request(method, f"/webhook/{path}")
    assert (response.status, response.headers["Dejarun-Run"]) == (status, None)


def test_a_delivery_id_is_scoped_by_the_parameters(server):
    responses = [
        server.post_webhook(f"orders/{n}/items/1", {}, {"webhook-id": "a"}) for n in (1, 2, 1)
    ]
    assert [response.headers["Idempotent-Replayed"] for response in responses] == [
        None,
        None,
        "true",
    ]


def test_a_preflight_needs_no_credential(server):
    response = server.send_request("OPTIONS", "/webhook/form", headers=PREFLIGHT)
    allowed = [
        response.headers[f"Access-Control-Allow-{name}"]
        for name in ("Origin", "Methods", "Headers")
    ]
    assert (response.status, allowed) == (204, [ORIGIN, "POST", "authorization"])
    assert response.headers["Dejarun-Run"] is None


@pytest.mark.parametrize(
    ("path", "headers", "expected"),
    [
        ("form", {"Origin": ORIGIN, "Authorization": "Bearer webhook-password"}, (200, ORIGIN)),
        ("form", {"Origin": ORIGIN}, (401, ORIGIN)),
        (
            "form",
            {"Origin": "https://other.example", "Authorization": "Bearer webhook-password"},
            (403, None),
        ),
        ("form", {"Authorization": "Bearer webhook-password"}, (200, None)),
        ("public", {"Origin": ORIGIN}, (200, "*")),
        ("orders/1/items/2", {"Origin": ORIGIN}, (200, None)),
    ],
)
def test_only_a_listed_origin_is_allowed(server, path, headers, expected):
    response = server.post_webhook(path, {}, headers)
    assert (response.status, response.headers["Access-Control-Allow-Origin"]) == expected


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ("path: 'a/:id/:id'", "only once"),
        ("path: 'a/:'", "`:name`"),
        ("path: a, cors: [shop.example]", "is not an origin"),
        ("path: a, cors: ['https://shop.example/cart']", "is not an origin"),
    ],
)
async def test_an_invalid_config_is_reported(project, write_workflow, config, expected):
    file = write_workflow(f"nodes:\n  hook: {{type: webhook, config: {{{config}}}}}")
    [problem] = (await project.load(file)).problems
    assert expected in problem.message


def test_paths_that_differ_only_in_parameter_names_conflict(dejarun, write_workflow):
    for name in ("id", "number"):
        write_workflow(
            f"nodes:\n  hook: {{type: webhook, config: {{path: 'orders/:{name}'}}}}", name
        )
    assert "also listens on POST /webhook/orders/*" in dejarun("check", status=2)
