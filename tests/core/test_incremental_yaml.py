"""An incremental read of a workflow's YAML equals a read of the whole text."""

import random

import pytest

from dejarun import Limits
from dejarun.workflow.incremental_yaml import reread_yaml
from dejarun.workflow.yaml_reader import read_yaml

TEXT = """\
name: sample
variables:
  first: 1
  second: 2
nodes:
  start: {type: manual}
  a:
    type: set  # a comment
    config:
      fields: {n: 1.50, flag: true}

  # between two nodes
  b:
    type: code
    config:
      source: |+
        return items

  c:
  - 010
  - x
  empty:
  d:
    text: "two
  lines"
    plain: one
      two
  'quoted': {type: set}
  é: [1,
  two]
  e:
    nodes:
      inner: >
        folded
  last:
    type: set
timezone: UTC
"""
FRAGMENTS = [
    *"\"'{}[]#:-|>?,!\t\r\n x1\x85",
    *("\n  ", "\n    ", "\r\n", "&x ", "*x", "<<: ", "\n---\n", "\n  new: 1", "\nnodes:", "\nx:"),
    *("!!str ", "!!map ", "{{ a }}", "\n  ? k\n  : v", "\ufeff"),
]
FIELDS = "text data complete values keys aliases scalar_texts commented_scalars problems"


def edit_text(text, generator):
    offset, lines = generator.randrange(len(text)), text.split("\n")
    first, second = (generator.randrange(len(lines)) for _ in range(2))
    match generator.randrange(5):
        case 0:
            return text[:offset] + text[offset + generator.randint(1, 3) :]
        case 1:
            return "\n".join(lines[:first] + lines[second : second + 3] + lines[first:])
        case 2:
            return "\n".join(lines[:first] + lines[first + 1 :])
    return text[:offset] + generator.choice(FRAGMENTS) + text[offset:]


@pytest.mark.parametrize("line_break", ["\n", "\r\n"])
def test_random_edits_give_the_same_source_as_a_whole_read(line_break):
    generator, limits = random.Random(1), Limits()
    for _ in range(150):
        previous = read_yaml(TEXT.replace("\n", line_break), "a", limits)
        for _ in range(4):
            text = edit_text(previous.text, generator)
            actual = reread_yaml(text, "a", limits, previous)
            expected = read_yaml(text, "a", limits)
            for field in FIELDS.split():
                assert getattr(actual, field) == getattr(expected, field), (field, text)
            assert repr(actual.data) == repr(expected.data)
            previous = actual if actual.complete else previous


def test_unchanged_nodes_are_not_parsed_again():
    previous = read_yaml(TEXT, "a", Limits())
    nodes = reread_yaml(TEXT.replace("1.50", "2"), "a", Limits(), previous).data["nodes"]
    assert nodes["a"]["config"]["fields"]["n"] == 2
    assert nodes["b"] is previous.data["nodes"]["b"]


def test_the_limit_on_values_counts_unchanged_nodes():
    previous = read_yaml(TEXT, "a", Limits())
    limits = Limits(yaml_values=len(previous.values))
    source = reread_yaml(TEXT + "extra: 1\n", "a", limits, previous)
    assert [problem.code for problem in source.problems] == ["limit"]
