"""A blog run that fails in iteration 3, after three posts have gone out."""

import json

from tests.editors.editor import run_dejarun

BROKEN = "$json.topic.name.trim()"
MENDED = "($json.topic.name ?? $json.topic.title).trim()"
# Mends iteration 3, and breaks iteration 1.
HALF_MENDED = "($json.topic.title ?? ($loop.index != 1 && $json.topic.name)).trim()"
HALF_MENDED_VERDICTS = "1 fixed, 2 same, 1 broken"

TOPICS = [
    {"author": "Ada", "topic": {"name": " Loops "}},
    {"author": "Ben", "topic": {"name": "Ports"}},
    {"author": "Cy", "topic": {"name": "Ledgers"}},
    {"author": "Di", "topic": {"title": " Time travel "}},
    {"author": "Eve", "topic": {"title": "Diffs"}},
]

WORKFLOW = """\
variables:
  site: SITE
nodes:
  start:
    type: manual
  topics:
    type: http
    config:
      url: "{{ $vars.site }}/topics"
  each:
    type: loop
    nodes:
      title:
        type: set
        config:
          fields:
            title: ={{ $json.topic.name.trim() }}
      publish:
        type: http
        config:
          method: POST
          url: "{{ $vars.site }}/posts"
          json:
            title: ={{ $json.title }}
            author: ={{ $('topics').item.json.author }}
"""


def write_blog(project_directory, http_server):
    http_server.routes["/topics"] = TOPICS
    (project_directory / "dejarun.toml").touch()
    file = project_directory / "blog.flow.yaml"
    file.write_text(WORKFLOW.replace("SITE", http_server.url))
    return file


def run_to_failure(file):
    """Run the workflow from the command line, and return the failed run's id."""
    done = run_dejarun("run", file, "--json")
    assert done.returncode == 1, done.stderr
    result = json.loads(done.stdout)
    assert result["error"]["step"] == "each/3/title"
    return result["run"]


def read_stored_steps(project_directory):
    """Return the command line's JSON output for the runs and the failed step."""
    questions = [["runs"], ["show", "last"], ["show", "last", "each/3/title"]]
    return [
        json.loads(run_dejarun(*arguments, "--json", cwd=project_directory).stdout)
        for arguments in questions
    ]
