"""Random workflows with branches, joins, nested loops, calls, variables and writes."""

import json

from hypothesis import HealthCheck, settings

SEEDED = settings(
    derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)


class Generator:
    """Every item keeps `id`, its own, and `n`, which nodes change."""

    def __init__(self, random, url, directory):
        self.random = random
        self.url = url
        self.directory = directory
        self.count = 0

    def write_workflow(self, name="main", depth=0):
        nodes = {"start": {"type": "manual"}} | self.generate_block("start", ["start"], depth)
        file = self.directory / f"{name}.flow.yaml"
        file.write_text(json.dumps({"variables": {"total": 0}, "nodes": nodes}, indent=1))
        return file

    def generate_block(self, source, above, depth, concurrent=False):
        nodes = {}
        above = list(above)
        for _ in range(self.random.randint(1, 4 - depth)):
            kinds = ["set", "code", "filter", "post", "post", "get", "branch"]
            kinds += [] if concurrent else ["vars"]
            kinds += ["loop", "loop", "call"] if depth < 2 else []
            kind = self.random.choice(kinds)
            added = getattr(self, f"generate_{kind}")(
                self.generate_name(kind), above, depth, concurrent
            )
            next(iter(added.values()))["from"] = source
            nodes |= added
            source = list(added)[-1]
            above.append(source)
        return nodes

    def generate_name(self, kind):
        self.count += 1
        return f"{kind}{self.count}"

    def generate_set(self, id, above, *_):
        fields = {
            "n": f"={{{{ ($json.n * 3 + $('{self.random.choice(above)}').item.json.n) % 101 }}}}",
            "luck": "={{ Math.random() }}",
            "at": "{{ $now.toMillis() }}/{{ Date.now() }}/{{ $vars.total }}",
        }
        return {id: {"type": "set", "config": {"fields": fields}}}

    def generate_code(self, id, *_):
        config = self.random.choice(
            [
                {"source": "return items.map(i => ({...i.json, n: i.json.n + 1})).reverse()"},
                {"source": "return [$json, {...$json, copy: Math.random()}]", "mode": "each"},
            ]
        )
        return {id: {"type": "code", "config": config}}

    def generate_filter(self, id, *_):
        return {id: {"type": "filter", "config": {"condition": "={{ $json.n % 4 !== 3 }}"}}}

    def generate_vars(self, id, *_):
        total = "={{ $vars.total + $input.all().length }}"
        return {id: {"type": "vars", "config": {"set": {"total": total}}}}

    def generate_post(self, id, *_):
        body = {"id": "={{ $json.id }}", "n": "={{ $json.n }}", "node": id}
        return {id: {"type": "http", "config": {"method": "POST", "url": self.url, "json": body}}}

    def generate_get(self, id, *_):
        config = {"url": f"{self.url}/look/{{{{ $json.n }}}}", "into": "seen"}
        return {
            id: {"type": "http", "config": config},
            f"{id}_body": {"type": "set", "config": {"fields": {"seen": "=$json.seen.body"}}},
        }

    def generate_branch(self, id, above, *rest):
        sides = {}
        for port in ("true", "false"):
            side = self.generate_name("side")
            sides |= self.random.choice([self.generate_set, self.generate_post])(side, above, *rest)
            sides[side]["from"] = f"{id}.{port}"
        return {
            id: {"type": "if", "config": {"condition": "={{ $json.n % 2 === 0 }}"}},
            **sides,
            f"{id}_join": {"type": "set", "from": list(sides)},
        }

    def generate_loop(self, id, above, depth, concurrent):
        config = self.random.choice(
            [
                {},
                {"batch": 2},
                {"times": 2},
                {"while": "={{ $loop.index < 1 }}"},
                {"concurrency": 3},
            ]
        )
        body = self.generate_block(id, above, depth + 1, concurrent or "concurrency" in config)
        return {id: {"type": "loop", "config": config, "nodes": body}}

    def generate_call(self, id, above, depth, _):
        callee = self.write_workflow(id, depth + 1)
        return {id: {"type": "call", "config": {"workflow": callee.name}}}


def generate_items(random):
    return [{"id": id, "n": random.randint(0, 9)} for id in range(random.randint(1, 3))]
