"""A week on each forge, in which nobody runs anything but the scheduled command."""

import subprocess

import pytest

from tests.forge import gitea
from tests.forge.team import ID


@pytest.mark.slow
@pytest.mark.parametrize("shop", ["tea", "gh", "glab"], indirect=True)
def test_a_labelled_issue_is_merged_with_one_approval_and_no_terminal(team, shop):
    server, checkout = team.server, team.server.head
    line = server("schedule", "--sync", "--json").json["crontab"]

    def tick(code=0):
        if shop.preset == "tea":
            command = ["sh", "-c", line.split(maxsplit=5)[5]]
            done = subprocess.run(command, capture_output=True, text=True)
            assert done.returncode == code, done.stdout + done.stderr
        else:  # The same three commands, without the cost of starting Python for each.
            team.tick(code)
        status = team.status
        if pull := status["pull_request"]:
            shop.wait_for_head(pull["number"], team.tip())
        return status

    # Monday. An issue is labelled, and the agent asks a question on it.
    issue = shop.file("stranger", "VALUE is 1", "Unsure what it should be.")
    shop.comment("stranger", issue, "WISH-early")
    shop.label("mate", issue)
    assert tick(code=1)["reason"]["code"] == "declined"
    [question] = [text for author, text in shop.comments(issue) if author == "owner"]
    assert "Should it be 2" in question and "@everyone" not in question
    shop.comment("stranger", issue, "WISH-unread")
    shop.comment("stranger", issue, "/cyclegate withdraw")

    # Tuesday. A maintainer answers, and a pull request opens with nobody's approval.
    shop.comment("mate", issue, "/cyclegate retry Make it two.")
    shop.comment("stranger", issue, "WISH-late")
    status = tick()
    [(number, title, body)] = shop.pulls()
    assert (status["state"], status["pull_request"]["state"]) == ("drafted", "open")
    assert team.tip() == status["draft"]["commit"]
    assert team.published() == "VALUE = 2\n# WISH-early\n# WISH-unread"
    assert body.startswith(f"Fixes #{issue}\n") and "It was off by one. Refs #9" in body
    assert title == "Make it 2 (skip ci)"
    [reply] = [text for author, text in shop.comments(issue) if author == "owner"]
    assert status["pull_request"]["url"] in reply

    # Wednesday. CI goes red, and is mended from its log. Main fails the other check too.
    for commit in (team.tip("main"), team.tip()):
        shop.check(commit, "docs", "failure", "WISH-docs")
    shop.check(team.tip(), "lint", "failure", "E1 WISH-lint")
    assert tick()["pull_request"]["checks"] is None
    assert "WISH-lint" in team.published() and "WISH-docs" not in team.published()

    # Thursday. A conflict arrives, a teammate pushes, and a stranger gives orders.
    moved = team.push("main", {"src/a.py": "VALUE = 1  # The value.\n"})
    status = tick()
    assert (status["draft"]["base"], status["pull_request"]["conflicts"]) == (moved, False)
    assert team.published().startswith("VALUE = 2  # The value.\n")
    team.push(f"cycle/{ID}", {"src/b.py": "# By hand.\n"})
    shop.comment("stranger", number, "/cyclegate revise WISH-evil")
    shop.review("stranger", number, "APPROVED")
    assert tick()["state"] == "drafted"
    assert team.logged("revise")[-1]["actor"] == "mate@example.com"

    # Friday. A request for changes keeps that edit, and an edited command doesn't count.
    shop.review("mate", number, "CHANGES_REQUESTED", "Not yet.", lines=["WISH-line"])
    edited = shop.comment("mate", number, "Hm.")
    shop.edit_comment("mate", edited, "/cyclegate withdraw")
    status = tick()
    assert team.tip() == status["draft"]["commit"]
    assert "WISH-line" in team.published() and "WISH-evil" not in team.published()
    assert team.published("src/b.py") == "# By hand."
    assert "Co-authored-by: Mate <mate@example.com>" in team.mate.git("log", "-1", team.tip())

    # One review approves that very commit, and the merge closes the issue.
    shop.check(team.tip(), "lint", "success")
    shop.review("mate", number, "APPROVED", "LGTM")
    approved = tick()
    assert approved["landed"]["commit"] == team.tip() == status["draft"]["commit"]
    assert approved["pull_request"]["checks"] == "passing"
    shop.merge("mate", number)
    gitea.eventually(lambda: require_closed(shop, issue))
    assert tick()["pull_request"]["state"] == "merged"

    assert len(shop.pulls()) == 1 and server.head == checkout
    assert [author for author, _ in shop.comments(issue)].count("owner") == 1
    decided = [(x["step"], x["actor"]) for x in server.events(ID) if x["actor"] != "driver"]
    assert decided == [
        ("register", "mate"),
        ("retry", "mate"),
        ("revise", "mate@example.com"),
        ("revise", "mate"),
        ("ignore", "mate"),
        ("accept", "mate"),
    ]
    assert team.audit() == {"same-change", "forge-approved"}
    team.clone("strict")("audit", "--require", "HEAD~..HEAD")


def require_closed(shop, issue):
    if shop.is_open(issue):
        raise OSError("The issue is still open.")
