"""A report's title may be published, and its body never is."""

import pytest
from msgspec.structs import replace

from cyclegate.backlog.titles import find_title
from cyclegate.engine.project import Project
from cyclegate.git import trees
from cyclegate.lifecycle import log
from tests.agents.scripted import BACKLOG, TEST, hire
from tests.backlog.test_reports import WRITE_TEST, says, start
from tests.world import COMMIT_RECORDS, FIX

TOKEN = "tok4f9a8b7c6d5e4f3a2b1c0d"
CURL = f"curl -H 'Authorization: Bearer {TOKEN}' https://shop.example/login"


@pytest.mark.parametrize(
    ("text", "title"),
    [
        (f"Login fails\n\n{CURL}", "Login fails"),
        (f"Crash\n{CURL}", "Crash"),
        (f"Hi Jo,\n\nLogin fails\n{CURL}", "Login fails"),
        ("Login fails\n\nI sent this:\n\ntitle: Jo's salary", "Login fails"),
        ("From: jo@example.com\nSubject: Login fails\n\nHello", "Login fails"),
        ("<!--\nThank you for the report!\n-->\n\n## Login fails ##", "Login fails"),
        ("\x1b[1m# Login fails\x1b[0m\nThe next line is here", "Login fails"),
        ('metric shows "1000 V"', 'metric shows "1000 V"'),
        ("---\ntitle: 'Login fails'\n---", "Login fails"),
        ("export fails for large orders", "export fails for large orders"),
        ("KeyError: 'price' in the cart", "KeyError: 'price' in the cart"),
        ("<select> ignores the keyboard", "<select> ignores the keyboard"),
        ("$0 totals crash the cart", "$0 totals crash the cart"),
        ("$ shop login --user jo", None),
        ("ログインに失敗する", "ログインに失敗する"),
        (f"{CURL}\n\nThat fails", None),
        (f"Hello,\n\nI can't log in with {TOKEN}", None),
        ("It fails with password=hunter2", None),
        ("```\nsecret output\n```", None),
        ("jo@example.com can't log in", None),
    ],
)
def test_a_title_comes_from_the_top_and_never_from_what_was_pasted(text, title):
    assert find_title(text) == title


def test_a_reports_body_is_nowhere_in_the_commit(world):
    build = f"{FIX}; {says(message=f'Accept {TOKEN}')}"
    script = f"case $CYCLEGATE_ROLE in reproduce) {WRITE_TEST};; build) {build};; esac"
    hire(world, script, more=f"{COMMIT_RECORDS}\n{BACKLOG}")
    world("add", "-", stdin=f"Login fails\n\n{TOKEN}\n{CURL}\n".encode())
    draft = world.run("login-fails")["draft"]
    assert TOKEN not in world.git("show", draft["commit"])
    world.approve("login-fails")
    assert world.git("log", "-1", "--format=%s") == "Login fails"
    assert TOKEN not in world.git("show", "main")
    world("audit")


def test_a_waiting_draft_that_holds_its_report_lands_without_it(world):
    """Earlier releases staged the cycle file. The draft is made again, and keeps its digest."""
    start(world)
    world.run()
    project = Project.find(world.root)
    status = project.log.read()["fix"]
    file, draft = status.registration.file, status.draft
    tree = trees.edit(project.git, draft.tree, {file.path: file.entry})
    logged = [each.event for each in log.events(project.git, project.log.tip())]
    stage, verify, drafted = logged[-3:]
    world.git("update-ref", "refs/heads/cyclegate/log", stage.parent)
    project.log.read()
    old_draft = replace(drafted, draft=replace(draft, tree=tree))
    for event in (replace(stage, tree=tree), replace(verify, tree=tree), old_draft):
        project.log.append("fix", event)

    world("approve", "fix", "--digest", draft.digest)
    assert world.changed("main") == {"src/a.py", TEST}
