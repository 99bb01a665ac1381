import http.client
import os
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import urlsplit

from tests import forks


def ask(url, body=None, **headers):
    parts = urlsplit(url)
    headers["Content-Type"] = "application/x-www-form-urlencoded"
    with closing(http.client.HTTPConnection(parts.netloc)) as connection:
        connection.request("GET" if body is None else "POST", parts.path, body, headers)
        response = connection.getresponse()
        response.read()
        return response


def test_only_the_owners_own_page_gets_an_answer(world, url):
    body = f"digest={world.draft()['digest']}"
    parts = urlsplit(url)
    origin, approve = f"http://{parts.netloc}", f"{url}cycles/fix/approve"

    assert parts.hostname == "127.0.0.1"
    assert "default-src 'none'" in ask(url).headers["Content-Security-Policy"]
    refused = [
        ask(f"{origin}/"),
        ask(f"{origin}/static/page.css"),
        ask(f"{url[:-2]}%C3%A9/"),
        ask(url, Host=f"other.test:{parts.port}"),
        ask(approve, body),
        ask(approve, body, Origin="null"),
        ask(approve, body, Origin=f"http://127.0.0.1:{parts.port + 1}"),
        ask(f"{origin}/cycles/fix/approve", body, Origin=origin),
    ]
    assert {each.status for each in refused} == {403}
    assert ask(f"{approve}?{body}").status == 405
    assert ask(approve, "", Origin=origin).status == 400
    assert ask(approve, "digest=0", Origin=origin).status == 409
    assert ask(f"{url}cycles/fox").status == 404
    assert "approve" not in world.steps()
    assert ask(approve, body, Origin=origin).status == 303
    assert "approve" in world.steps()
    assert "can't be used" in world("serve", "--port", parts.port, code=3).err


def test_a_form_counts_once_and_only_for_what_its_page_showed(world, url):
    origin = f"http://{urlsplit(url).netloc}"
    world("propose", world.describe())
    seen = world.events()[-1]["seq"]

    def post(name, body=""):
        return ask(f"{url}cycles/fix/{name}", f"seen={seen}&{body}", Origin=origin).status

    with ThreadPoolExecutor() as clicks:
        assert list(clicks.map(post, ["accept", "accept"])) == [303, 303]
    assert world.steps() == ["propose", "register"]
    world.run()
    assert post("reject", "note=An old page.") == 409
    seen = world.events()[-1]["seq"]
    assert [post("reject", f"note={note}") for note in ("+", "A", "A", "B")] == [400, 303, 303, 409]


def test_a_missing_extra_is_named(world):
    hide_flask = ("builtins", "exec", "import sys; sys.modules['flask'] = None")
    done = forks.run(["serve"], cwd=world.root, env=dict(os.environ), before=hide_flask)
    assert done.returncode == 3
    assert re.fullmatch(r"serve can't start: flask .*'\.\[web\]'.*\n", done.stderr.decode())
