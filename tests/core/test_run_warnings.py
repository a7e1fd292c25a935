import json

LOOP = """
    each:
      type: loop
      nodes:
        greet: {type: code, config: {source: "return {text: 'Hi ' + $json.name.at(0)}"}}
"""


async def test_result_lists_a_repeated_warning_once(project, write_workflow):
    file = write_workflow(LOOP)
    assert (await project.run(file, [{"name": "Ann"}])).warnings == []
    for history in (True, False):
        result = await project.run(
            file, [{"name": "Ann"}, {"name": ""}, {"name": ""}], history=history
        )
        [warning] = result.warnings
        assert warning.startswith("each/1/greet: ") and "undefined" in warning


async def test_result_truncates_warnings_and_counts_the_remainder(project, write_workflow):
    file = write_workflow("""
        each:
          type: loop
          nodes:
            stop: {type: fail, on_error: continue, config: {message: "id {{ $json.id }}"}}
    """)
    result = await project.run(file, [{"id": index} for index in range(103)])
    assert result.warnings[0] == "each/0/stop: passed on with an error: id 0"
    assert len(result.warnings) == 101 and "3 more" in result.warnings[-1]


def test_run_and_resume_print_warnings_as_json(dejarun, write_workflow):
    file = write_workflow(LOOP)
    for arguments in (("run", file, "--input", "-"), ("resume", "last", "--from", "each")):
        [warning] = dejarun(*arguments, "--json", input=json.dumps([{"name": ""}]))["warnings"]
        assert warning.startswith("each/0/greet: ")
