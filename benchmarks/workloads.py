"""The workloads that are compared with n8n: the same nodes, data and checks on both sides."""

import json
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

# Items of about 200 bytes. `salt` makes the data of each run its own, so none is stored just once.
GENERATE = """\
const {count, salt} = $input.first().json.body;
return Array.from({length: count}, (_, id) => ({json: {
  id, name: `user-${id}`, email: `user-${id}@example.com`,
  price: id % 100, qty: id % 7 + 1, note: `${salt}${id}`.padEnd(110, 'x'),
}}));"""


class Workload(NamedTuple):
    nodes: dict
    body: Callable[[int], dict]
    """The request of the nth run."""
    expected: Callable[[int], dict]
    runs: int


class TypedExpression(str):
    """An expression with the type of its value, which n8n's Set node must declare."""

    type_name: str


def make_expression(code, type_name):
    expression = TypedExpression(f"={{{{ {code} }}}}")
    expression.type_name = type_name
    return expression


def make_string_field(code):
    return make_expression(code, "string")


def make_set_node(keep=False, **fields):
    """Each of `fields` is a `TypedExpression`, or the code of a number."""
    expressions = {
        name: code if isinstance(code, TypedExpression) else make_expression(code, "number")
        for name, code in fields.items()
    }
    return {"type": "set", "config": {"keep": keep, "fields": expressions}}


def make_code_node(source, **config):
    return {"type": "code", "config": {"source": source, **config}}


def make_if_node(condition):
    return {"type": "if", "config": {"condition": make_expression(condition, "boolean")}}


def make_counter_nodes(first, length):
    sources = [first, *["$json.n"] * (length - 1)]
    return {
        f"step{position}": make_set_node(n=f"{source} + 1")
        for position, source in enumerate(sources)
    }


def make_aggregate_node(field):
    return {"type": "aggregate", "config": {"field": field, "into": field}}


def make_chain_workload(length=50, runs=30):
    nodes = make_counter_nodes("$json.body.n", length)
    return Workload(nodes, lambda n: {"n": n * 100}, lambda n: {"n": n * 100 + length}, runs)


def make_wide_workload(count=10_000, runs=5):
    nodes = {
        "generate": make_code_node(GENERATE),
        "set": make_set_node(
            keep=True,
            total="$json.price * $json.qty",
            label=make_string_field("$json.name.toUpperCase()"),
            even=make_expression("$json.id % 2 === 0", "boolean"),
        ),
        "if": make_if_node("$json.even"),
        "map": {
            **make_code_node(
                "return $input.all().map(({json}) => ({json: {...json, score: json.total + 1}}));"
            ),
            "from": "if.true",
        },
        "aggregate": make_aggregate_node("score"),
    }
    scores = {"score": [(i % 100) * (i % 7 + 1) + 1 for i in range(0, count, 2)]}
    return Workload(nodes, lambda n: {"count": count, "salt": f"{n}-"}, lambda _: scores, runs)


def make_loop_workload(count=1000, runs=5):
    nodes = {
        "generate": make_code_node(GENERATE),
        "loop": {"type": "loop", "nodes": make_counter_nodes("$json.id", 3)},
        "aggregate": make_aggregate_node("n"),
    }
    expected = {"n": [i + 3 for i in range(count)]}
    return Workload(nodes, lambda n: {"count": count, "salt": f"{n}-"}, lambda _: expected, runs)


def make_typical_workload(runs=300):
    """An order: method calls, look-ups, a date, a branch and two `code` nodes."""
    nodes = {
        "clean": make_set_node(
            email=make_string_field("$json.body.email.trim().toLowerCase()"),
            name=make_string_field("$json.body.name.split(' ')[0]"),
            lines=make_expression("$json.body.lines.filter(line => line.qty > 0)", "array"),
        ),
        "price": make_code_node(
            "return $input.all().map(({json}) => ({json: {...json,"
            " total: json.lines.reduce((sum, line) => sum + line.price * line.qty, 0)}}));"
        ),
        "valid": make_if_node("$json.total > 0 && $json.email.includes('@')"),
        "enrich": {
            **make_set_node(
                keep=True,
                order="$('start').item.json.body.id",
                domain=make_string_field("$('clean').item.json.email.split('@')[1]"),
                due=make_string_field(
                    "DateTime.fromISO($('start').item.json.body.placed)"
                    ".plus({days: 14}).toFormat('yyyy-MM-dd')"
                ),
            ),
            "from": "valid.true",
        },
        "format": make_code_node(
            "const {order, name, domain, total, due} = $json;\n"
            "return {json: {order, text: `${name} (${domain}): ${total.toFixed(2)} by ${due}`}};",
            mode="each",
        ),
    }

    def make_order(n):
        lines = [{"sku": f"sku-{i}", "price": n + i, "qty": i} for i in range(4)]
        email, placed = f" Buyer{n}@Example.com ", "2027-01-08T10:00:00Z"
        return {"id": n, "name": f"Buyer {n}", "email": email, "placed": placed, "lines": lines}

    def get_expected(n):
        return {"order": n, "text": f"Buyer (example.com): {6 * n + 14}.00 by 2027-01-22"}

    return Workload(nodes, make_order, get_expected, runs)


def make_lookup_loop_workload(count=1000, runs=5):
    body = {
        "clean": make_set_node(
            id="$json.id", user=make_string_field("$json.email.split('@')[0].toUpperCase()")
        ),
        "price": make_set_node(
            keep=True,
            total="Math.round($('generate').item.json.price * $('generate').item.json.qty * 1.5)",
        ),
        "label": make_set_node(
            label=make_string_field("[$('clean').item.json.user, $json.total].join(':')")
        ),
    }
    nodes = {
        "generate": make_code_node(GENERATE),
        "loop": {"type": "loop", "nodes": body},
        "aggregate": make_aggregate_node("label"),
    }
    labels = [f"USER-{i}:{((i % 100) * (i % 7 + 1) * 3 + 1) // 2}" for i in range(count)]
    return Workload(
        nodes, lambda n: {"count": count, "salt": f"{n}-"}, lambda _: {"label": labels}, runs
    )


def make_dates_workload(count=5000, runs=5):
    source = """\
const {count, year} = $input.first().json.body;
return Array.from({length: count}, (_, i) => ({json: {
  at: new Date(Date.UTC(year, 0, 1) + i * 6_007_000).toISOString(),
}}));"""
    local = "DateTime.fromISO($json.at).setZone('Europe/Berlin').toFormat('yyyy-MM-dd HH:mm')"
    nodes = {
        "generate": make_code_node(source),
        "convert": make_set_node(local=make_string_field(local)),
        "aggregate": make_aggregate_node("local"),
    }

    def get_expected(n):
        start, zone = datetime(2000 + n, 1, 1, tzinfo=UTC), ZoneInfo("Europe/Berlin")
        times = (start + timedelta(seconds=i * 6007) for i in range(count))
        return {"local": [f"{time.astimezone(zone):%Y-%m-%d %H:%M}" for time in times]}

    return Workload(nodes, lambda n: {"count": count, "year": 2000 + n}, get_expected, runs)


def make_large_items_workload(count=300, runs=5):
    """Each item has a text of 100 KB that the later nodes copy and never read."""
    source = """\
const {count, salt} = $input.first().json.body;
const words = Array.from({length: 40_000}, (_, i) => ((i + salt) * 7919 % 99991).toString(36));
const text = words.join(' ');
return Array.from({length: count}, (_, id) => ({json: {
  id, title: `page ${id}`, html: text.slice(id * 97, id * 97 + 100_000),
}}));"""
    nodes = {
        "generate": make_code_node(source),
        "set": make_set_node(keep=True, title=make_string_field("$json.title.toUpperCase()")),
        "map": make_code_node(
            "return $input.all().map(({json}) => ({json: {...json, size: json.title.length}}));"
        ),
        "aggregate": make_aggregate_node("size"),
    }
    expected = {"size": [len(f"page {i}") for i in range(count)]}
    return Workload(nodes, lambda n: {"count": count, "salt": n}, lambda _: expected, runs)


def make_posts_workload(url, count=500, runs=5):
    fields = {"id": "={{ $json.id }}", "email": "={{ $json.email }}"}
    nodes = {
        "generate": make_code_node(GENERATE),
        "post": {"type": "http", "config": {"method": "POST", "url": url, "json": fields}},
        "aggregate": make_aggregate_node("id"),
    }
    expected = {"id": list(range(count))}
    return Workload(nodes, lambda n: {"count": count, "salt": f"{n}-"}, lambda _: expected, runs)


COUNT_WORDS = """\
const {text, passes} = $input.first().json.body;
const counts = {};
for (let pass = 0; pass < passes; pass++) {
  for (const word of text.toLowerCase().split(/\\s+/)) {
    if (word.length > 1) counts[word] = (counts[word] || 0) + 1;
  }
}
const top = Object.entries(counts).sort((a, b) => b[1] - a[1] || (a[0] < b[0] ? -1 : 1));
return [{json: {top: top.slice(0, 10)}}];"""


def make_word_count_workload(word_count=20_000, passes=10, runs=5):
    @cache
    def make_text(n):
        return " ".join(f"Word{(i * i + n) % 1009}" for i in range(word_count))

    def get_expected(n):
        counts = Counter(make_text(n).lower().split())
        top = sorted(counts.items(), key=lambda entry: (-entry[1], entry[0]))[:10]
        return {"top": [[word, count * passes] for word, count in top]}

    nodes = {"count": make_code_node(COUNT_WORDS)}
    return Workload(nodes, lambda n: {"text": make_text(n), "passes": passes}, get_expected, runs)


def make_rerun_nodes(offset):
    """Return the nodes of the re-run workloads, which change the node `edit`."""
    return {"generate": make_code_node(GENERATE), "edit": make_set_node(n=f"$json.id + {offset}")}


def check_rerun(items, count, offset):
    require_condition(
        [item["json"]["n"] for item in items] == [i + offset for i in range(count)], "wrong re-run"
    )


def require_condition(holds, message):
    if not holds:
        raise SystemExit(f"benchmark failed: {message}")


def render_workflow(name, nodes, *, webhook=False, **keys):
    trigger = {"type": "webhook", "config": {"path": name}} if webhook else {"type": "manual"}
    end = {"respond": {"type": "respond", "config": {"json": "={{ $json }}"}}} if webhook else {}
    return json.dumps({**keys, "nodes": {"start": trigger, **nodes, **end}}, indent=2)


def write_workflow(directory: Path, name, nodes, **options):
    (directory / "dejarun.toml").touch()
    file = directory / f"{name}.flow.yaml"
    file.write_text(render_workflow(name, nodes, **options))
    return file
