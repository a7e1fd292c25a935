"""The demo's workflow on a fake server: three faults, each hidden behind the previous one."""

from importlib.resources import files

from dejarun_cli.demo.blog import TOPICS

FIXES = {
    "title": ("$json.topic.name", "($json.topic.name ?? $json.topic.title)"),
    "tags": ("$json.tags.map(", "String($json.tags).split(',').map("),
    "publish": ("item.json.author", "item.json.author.name ?? $('topics').item.json.author"),
}
TITLES = [(topic["topic"].get("name") or topic["topic"]["title"]).strip() for topic in TOPICS]


def write_demo_workflow(directory, http_server):
    http_server.routes["/topics"] = TOPICS
    for topic in TOPICS:
        http_server.routes[f"/images/{topic['id']}"] = {"url": f"/{topic['id']}.png"}
    (directory / "dejarun.toml").touch()
    text = files("dejarun_cli.demo").joinpath("blog.flow.yaml").read_text()
    file = directory / "publish.flow.yaml"
    file.write_text(text.replace("http://127.0.0.1:8080", http_server.url))
    return file


def assert_each_post_sent_once(http_server):
    posts = [(post["title"], post["author"]) for post in http_server.posted]
    authors = ["Editors", "Editors", "Platform", "Platform", "Editors"]
    assert posts == list(zip(TITLES, authors, strict=True))
