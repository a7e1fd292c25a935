"""The API returns a run's steps in pages."""


def test_the_pages_of_a_run_add_up_to_its_steps(serve, write_workflow):
    write_workflow("""
        each:
          type: loop
          nodes:
            edit: {type: set}
    """)
    server = serve()
    body = {"workflow": "main", "wait": True, "input": [{"n": n} for n in range(10)]}
    path = f"/executions/{server.call_api('POST', '/executions', body).json['run']}"

    pages, cursor = [], 0
    while cursor is not None:
        page = server.call_api("GET", f"{path}?limit=5&cursor={cursor}").json
        pages.append(page["steps"])
        cursor = page["next"]

    assert [len(steps) for steps in pages] == [5, 5, 2]
    unpaged = server.call_api("GET", path).json
    assert [step for steps in pages for step in steps] == unpaged["steps"]
    assert server.call_api("GET", f"{path}?limit=0").status == 400
