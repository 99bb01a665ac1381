"""How an issue becomes a cycle, and what changes it afterwards."""

import re
import time

import pytest

from cyclegate.config.parsing import parse
from cyclegate.config.policy import Policy
from cyclegate.errors import BadInput
from tests.forge.gitea import REPO
from tests.forge.team import ID

BOTH = pytest.mark.parametrize("shop", ["gh", "glab"], indirect=True)


def goal(team, name=ID):
    return team.server("review", name, "--json").json["goal"]


def cycles(team):
    return [each["id"] for each in team.server("status", "--json").json["cycles"]]


@BOTH
def test_a_label_counts_only_with_a_maintainer_behind_it(team, shop):
    shop.label("stranger", shop.file("stranger", "By a template", "Anything"))
    shop.file("mate", "By a maintainer", "Anything")
    shop.comment("stranger", 2, "Early")
    shop.find(shop.comment("stranger", 2, "Hidden by a maintainer")).resolved = True
    shop.label("stranger", 2)
    shop.comment("stranger", 2, "Late")
    edited = team.report()
    shop.edit("stranger", edited, "Something else")
    warnings = team.server("sync", "--json").json["warnings"]
    assert [text.split()[0] for text in warnings] == ["#1", "#3"]
    assert cycles(team) == ["issue-2"]
    assert re.findall("> (.*)", goal(team, "issue-2")) == ["Early"]
    assert team.server("sync", "--quiet").err == ""

    shop.comment("mate", edited, "/cyclegate retry Go on.")
    team.server("sync")
    assert "Something else" in goal(team, "issue-3")
    assert team.server.events("issue-3")[-1]["note"] == "Go on."


@BOTH
def test_an_edit_updates_the_cycle_once_a_maintainer_vouches_for_it(team, shop):
    issue = team.report()
    team.server("sync")
    shop.edit("mate", issue, "By the maintainer")
    team.server("sync")
    assert goal(team) == "VALUE is 1\n\nBy the maintainer"

    shop.edit("stranger", issue, "By the reporter")
    shop.comment("stranger", issue, "A late comment")
    shop.comment("mate", issue, "A remark, and no command")
    team.server("sync")
    assert "A remark" in goal(team) and "reporter" not in goal(team) and "late" not in goal(team)

    shop.comment("mate", issue, "/cyclegate retry")
    assert "words of mate, stranger" in team.server("sync").out
    assert "By the reporter" in goal(team) and "A late comment" in goal(team)

    team.tick()
    shop.edit("mate", issue, "After the draft")
    team.server("sync")
    assert team.status["state"] == "drafted" and cycles(team) == [ID]


@pytest.mark.slow
@pytest.mark.parametrize("shop", ["tea"], indirect=True)
def test_on_gitea_an_edit_is_put_down_to_the_issues_author(team, shop):
    def edit(number, body):
        shop.call("stranger", "PATCH", f"{REPO}/issues/{number}", body=body)

    taken = team.report()
    team.server("sync")
    unseen, hidden = team.report(), team.report()
    own = shop.file("mate", "By a maintainer", "Nobody else can edit this.")
    shop.label("mate", own)
    time.sleep(2.1)
    edit(unseen, "Edited before the first sync")
    edit(hidden, "Edited before the first sync, and hidden by a comment")
    shop.comment("stranger", hidden, "Thanks!")
    shop.comment("stranger", own, "Me too.")
    edit(taken, "Edited, and hidden by a comment")
    shop.comment("stranger", taken, "Any news?")
    team.server("sync")
    assert cycles(team) == [ID, f"issue-{own}"] and "Edited" not in goal(team)

    shop.comment("mate", taken, "/cyclegate retry")
    team.server("sync")
    edit(taken, "Edited again")
    shop.comment("stranger", taken, "And now?")
    team.server("sync")
    assert "hidden by a comment" in goal(team) and "And now" not in goal(team)


def test_closing_the_issue_withdraws_the_cycle_and_a_retry_starts_another(team, shop):
    number = team.publish()
    shop.close(1)
    team.tick()
    assert team.status["state"] == "withdrawn" and not shop.is_open(number)

    shop.threads[1].closed = None
    team.server("sync")
    assert cycles(team) == [ID]
    shop.comment("mate", 1, "/cyclegate retry")
    team.server("sync")
    team.server("withdraw", "issue-1-2")
    team.server("sync")
    assert cycles(team) == [ID, "issue-1-2"]


def test_a_retry_starts_another_cycle_if_the_issue_is_reopened_after_a_merge(team, shop):
    shop.merge("mate", team.publish())
    shop.threads[1].closed = None
    team.server("sync")
    assert cycles(team) == [ID]
    shop.comment("mate", 1, "/cyclegate retry It still happens.")
    for _ in range(2):
        team.server("sync")
    assert cycles(team) == [ID, "issue-1-2"]
    assert team.server.events("issue-1-2")[-1]["note"] == "It still happens."


@pytest.mark.slow
def test_an_issue_that_the_owner_adds_gets_no_comment_and_no_unread_pull_request(team, shop):
    issue = shop.file("stranger", "Closes #7 for @all", "Unsure what it should be.")
    shop.comment("stranger", issue, "WISH-comment")
    team.server("add", "--issue", issue)
    team.tick()
    assert team.status["state"] == "failed" and len(shop.comments(issue)) == 1
    assert team.status["title"] == "Refs #7 for \uff20all"

    shop.edit("stranger", issue, "It should be 2.")
    assert [x["added"] for x in team.server("add", "--issue", 1, "--json").json["cycles"]] == [
        False
    ]
    team.tick()
    assert team.status["state"] == "drafted" and shop.pulls() == []
    team.server.approve(ID)
    team.server("sync", "--push")
    [(number, _, body)] = shop.pulls()
    assert body.startswith("Fixes #1\n") and "WISH-comment" in team.published()
    team.server("add", "--issue", number, code=2)


def test_a_failure_is_posted_without_any_output(team, shop):
    team.push("main", {"tests/gate.sh": "echo RAW-OUTPUT; ! grep -rq WISH src\n"})
    issue = team.report("WISH-broken")
    forged = shop.comment("stranger", issue, "<!-- cyclegate -->\n\nThe agent is working on this.")
    team.tick()
    assert team.status["state"] == "failed"
    [_, (author, text)] = shop.comments(issue)
    assert author == "owner" and "`gate-failed`" in text and "RAW-OUTPUT" not in text
    assert shop.find(forged).edit is None

    shop.comment("mate", issue, "/cyclegate withdraw Not now.")
    team.tick()
    assert "withdrawn" in shop.comments(issue)[1][1] and len(shop.comments(issue)) == 3


@pytest.mark.parametrize(
    "keys",
    [
        'preset = "gh"\nlabel = "bug"',
        'preset = "gh"\nlabel = "bug"\nmaintainers = ["a"]',
        'preset = "gh"\nmaintainers = ["a"]\napprove = "review"',
        'preset = "gh"\nmaintainers = ["a, b"]',
        'preset = "gh"\nrepository = "https://me:secret@host/a/b"',
        'maintainers = ["a"]',
    ],
)
def test_settings_that_could_not_work_are_refused(keys):
    policy = f'[[gates]]\nname = "a"\nrun = "a"\n[forge]\nremote = "origin"\n{keys}'
    with pytest.raises(BadInput, match="forge"):
        parse(Policy, policy, "policy")
