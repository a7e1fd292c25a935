import json

from tests.support.fake_http_server import Response
from tests.support.model_server import get_last_text
from tests.support.tools import REPOSITORY

FEED = """<rss version="2.0"><channel><title>News</title>{}</channel></rss>"""
ENTRY = "<item><title>{0}</title><link>https://news.example/{0}</link><description>On {0}</description></item>"


async def test_each_entry_is_written_and_published_once(project, project_directory, model_server):
    file = project_directory / "feed-to-blog.flow.yaml"
    file.write_text((REPOSITORY / "examples" / file.name).read_text())
    url = model_server.url
    variables = {"feed": f"{url}/feed", "model_url": model_server.get_base_url(), "api": url}
    model_server.respond = lambda body: json.dumps({"title": "Post", "body": get_last_text(body)})

    for topics in (["tea"], ["coffee", "tea"]):
        model_server.routes["/feed"] = Response(
            200, FEED.format("".join(map(ENTRY.format, topics))).encode()
        )
        assert (await project.run(file, variables=variables)).error is None

    posts = [request.json for request in model_server.requests if request.path == "/posts"]
    assert [post["source"] for post in posts] == [
        "https://news.example/tea",
        "https://news.example/coffee",
    ]
    assert "Summary: On coffee" in posts[1]["body"]
    assert len(model_server.bodies) == 2
