import pytest

TITLES = """
each:
  type: loop
  nodes:
    title:
      type: set
      config:
        fields:
          title: ={{ $json.topic.name.trim() }}
"""


def make_topics(*names, key="name"):
    return [{"topic": {key: name}, "email": f"{name.strip()}@example.com"} for name in names]


def edit_file(file, old, new):
    text = file.read_text()
    assert old in text
    file.write_text(text.replace(old, new))


@pytest.fixture
def titles(write_workflow):
    return write_workflow(TITLES)
