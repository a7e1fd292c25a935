"""A `loop` with `each_input` has one iteration for each entry of `from` that has items."""

NODES = """
small: {type: filter, config: {condition: '={{ $json.n < 2 }}'}}
none: {type: filter, from: start, config: {condition: '={{ $json.n > 9 }}'}}
each:
  type: loop
  from: [small, none, start]
  config: {each_input: true}
  nodes:
    label:
      type: set
      config:
        fields:
          position: '={{ `${$loop.index}/${$loop.count}:${$input.all().length}` }}'
          origin: "={{ $('start').item.json.n }}"
"""


async def test_inputs_become_iterations_and_keep_their_ancestry(run):
    result = await run(NODES, [{"n": 5}, {"n": 1}])
    assert [(item["position"], item["origin"]) for item in result.json] == [
        ("0/2:1", 1),
        ("1/2:2", 5),
        ("1/2:2", 1),
    ]


async def test_each_input_excludes_the_other_modes(project, write_workflow):
    workflow = await project.load(write_workflow(NODES.replace("true}", "true, batch: 2}")))
    assert [error.message for error in workflow.errors] == [
        "A loop takes `batch` or `each_input`, not both."
    ]
