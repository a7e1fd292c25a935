"""Not twice: generated workflows are edited between attempts, and the receiver's log is read."""

import json
import os
from collections import Counter
from dataclasses import dataclass, field
from itertools import count
from random import Random

import pytest

from dejarun import NeedsDecision
from tests.support.fake_http_server import Response
from tests.support.runs import resume_run

EXAMPLE_COUNT = int(os.environ.get("DEJARUN_EDITS", "60"))
REGRESSION_SEEDS = [549, 1291]


@dataclass(eq=False)
class NodeModel:
    id: str
    kind: str
    """`write`, `loop` or `call`."""
    label: str
    """Identifies a writer's requests, or a call's file, whatever the node's id."""
    children: list = field(default_factory=list)
    batch_size: int = 1
    concurrency: int = 1
    has_retry: bool = False


class WorkflowModel:
    """A tree of nodes. Every writer must post each input item once, however the tree is edited."""

    def __init__(self, random, url, concurrencies):
        self.concurrencies = concurrencies
        self.random, self.url, self.counter = random, url, count()
        self.root = NodeModel("main", "call", "main")
        self.root.children = [self.create_node("write") for _ in range(random.randint(2, 3))]
        self.labels = [node.label for node in self.root.children]
        for _ in range(random.randint(0, 3)):
            random.choice([self.wrap_in_block, self.wrap_in_block, self.move_writer])()

    def create_id(self):
        return f"node{next(self.counter)}"

    def create_node(self, kind):
        node_id = self.create_id()
        batch_size, concurrency = self.random.randint(1, 2), self.random.choice(self.concurrencies)
        return NodeModel(node_id, kind, node_id, batch_size=batch_size, concurrency=concurrency)

    def list_nodes(self, parent=None):
        """Return (parent, node) for each node below `parent`."""
        parent = parent or self.root
        return [
            pair for node in parent.children for pair in [(parent, node), *self.list_nodes(node)]
        ]

    def choose_node(self, *kinds):
        pairs = [pair for pair in self.list_nodes() if not kinds or pair[1].kind in kinds]
        return self.random.choice(pairs) if pairs else (None, None)

    def rename_node(self):
        self.choose_node()[1].id = self.create_id()

    def reuse_id(self):
        (_, first), (_, second) = self.random.sample(self.list_nodes(), 2)
        first.id, second.id = second.id, self.random.choice([first.id, self.create_id()])

    def wrap_in_block(self):
        parent, node = self.choose_node()
        block = self.create_node(self.random.choice(["loop", "loop", "call"]))
        block.children = [node]
        parent.children[parent.children.index(node)] = block
        if block.kind == "call" and self.random.random() < 0.5:
            block.id, node.id = node.id, block.id

    def unwrap_block(self):
        parent, block = self.choose_node("loop", "call")
        if block:
            index = parent.children.index(block)
            parent.children[index : index + 1] = block.children

    def move_writer(self):
        parent, node = self.choose_node("write")
        if len(parent.children) > 1:
            parent.children.remove(node)
            target = self.random.choice([self.root, self.choose_node("loop", "call")[1] or parent])
            target.children.insert(self.random.randint(0, len(target.children)), node)

    def reorder_nodes(self):
        self.random.shuffle(self.choose_node()[0].children)

    def change_batch_size(self):
        if loop := self.choose_node("loop")[1]:
            loop.batch_size = loop.batch_size % 3 + 1

    def add_retry(self):
        if block := self.choose_node("loop", "call")[1]:
            block.has_retry = True

    def apply_random_edit(self):
        self.random.choice(
            [
                self.rename_node,
                self.reuse_id,
                self.wrap_in_block,
                self.unwrap_block,
                self.move_writer,
                self.reorder_nodes,
                self.change_batch_size,
                self.add_retry,
            ]
        )()

    def write_files(self, directory, call=None):
        call = call or self.root
        nodes = {"start": {"type": "manual"}, **self.render_nodes(call, directory)}
        file = directory / f"{call.label}.flow.yaml"
        file.write_text(json.dumps({"nodes": nodes}))
        return file

    def render_nodes(self, parent, directory):
        rendered = {}
        for node in parent.children:
            if node.kind == "write":
                body = {"writer": node.label, "n": "=$json.n"}
                keys = {"type": "http", "config": {"method": "POST", "url": self.url, "json": body}}
            elif node.kind == "loop":
                body = self.render_nodes(node, directory)
                config = {"batch": node.batch_size, "concurrency": node.concurrency}
                keys = {"type": "loop", "config": config, "nodes": body}
            else:
                file = self.write_files(directory, node)
                keys = {"type": "call", "config": {"workflow": file.name}}
            rendered[node.id] = keys | ({"retry": {"delay": 0}} if node.has_retry else {})
        return rendered


async def resume_without_repeats(project):
    """Resume, keeping recorded outputs if asked. Return None if another question stays open."""
    for options in ({}, {"keep": True}):
        try:
            result = await resume_run(project, **options)
        except NeedsDecision:
            continue
        if not result.needs_decision:
            return result
    return None


async def check_example(seed, project, directory, http_server):
    """Return whether the run completed without an open question."""
    random = Random(seed)
    model = WorkflowModel(random, http_server.url, [1, 3] if seed % 4 == 0 else [1])
    values = [random.randrange(4) for _ in range(random.randint(3, 5))]
    expected = Counter((label, n) for label in model.labels for n in values)
    refused_indexes = set(random.sample(range(1, expected.total() + 1), 3))
    request_indexes, accepted = count(), Counter()

    def handle_request(request):
        if next(request_indexes) in refused_indexes:
            return Response(500, "try later")
        accepted[request.json["writer"], request.json["n"]] += 1
        return request.json

    http_server.routes["/"] = handle_request
    result = await project.run(model.write_files(directory), [{"n": n} for n in values])
    for _ in refused_indexes:
        if result and result.status == "failed":
            for _ in range(random.randint(1, 2)):
                model.apply_random_edit()
            model.write_files(directory)
            result = await resume_without_repeats(project)

    assert not accepted - expected, f"seed {seed}: a request arrived twice"
    if result:
        assert result.status == "completed", f"seed {seed}: {result.error}"
        assert not expected - accepted, f"seed {seed}: a request was lost"
    return result is not None


@pytest.mark.timeout(60 + EXAMPLE_COUNT)
async def test_edits_between_attempts_neither_repeat_nor_lose_a_write(
    project, project_directory, http_server
):
    seeds = [*range(EXAMPLE_COUNT), *REGRESSION_SEEDS]
    outcomes = [
        await check_example(seed, project, project_directory, http_server) for seed in seeds
    ]

    print(f"{sum(outcomes)} of {len(seeds)} runs completed")
    assert sum(outcomes) >= 0.9 * len(seeds), "too many resumes stopped at a question"
