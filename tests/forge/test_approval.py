"""Approving on the forge."""

import subprocess

import pytest

from cyclegate.config.parsing import parse
from cyclegate.config.policy import Policy
from cyclegate.errors import BadInput
from tests.forge.team import ID
from tests.programs import need


@pytest.mark.parametrize("shop", ["gh", "glab"], indirect=True)
@pytest.mark.slow
def test_an_approval_of_an_earlier_commit_does_not_count(team, shop):
    number = team.publish()
    review = shop.review("mate", number, "APPROVED")
    team.server("revise", ID, "--note", "WISH-unread")
    team.tick()
    review.commit = team.tip()  # After a forced push, GitHub may say that it is of the new commit.
    team.server("sync")
    assert team.status["state"] == "drafted" and "WISH-unread" in team.published()

    shop.review("mate", number, "APPROVED")
    team.server("sync")
    [accepted] = team.logged("accept")
    assert (accepted["commit"], accepted["approval"]["forge"]) == (team.tip(), "review")
    assert "forge's word" in team.server("log", ID).out


def test_nobody_is_told_that_an_open_pull_request_has_landed(local_team):
    server = local_team.server
    local_team.publish()
    server.git("switch", "-q", "--detach", f"cycle/{ID}")
    assert "landed" not in server("audit").out
    server.git("switch", "-q", "main")
    commands = [
        *(["status"], ["status", ID], ["review"], ["review", ID], ["retry", ID]),
        ["adjudicate", ID, "--benign", "1", "--reason", "No"],
        ["register", server.describe(ID)],
        ["register", "--replace", server.describe(ID)],
    ]
    for command in commands:
        ran = server(*command, code=None)
        assert ID in ran.out + ran.err and "landed" not in ran.out + ran.err, command


def test_a_merge_approves_what_was_published_even_during_a_revision(team, shop):
    number, published = team.publish(), team.tip()
    shop.check(published, "lint", "failure", "WISH-lint")
    team.server("sync")
    team.server("run")
    shop.merge("mate", number)
    team.tick()
    assert (team.status["state"], team.status["landed"]) == ("landed", {"commit": published})
    assert team.logged("accept")[0]["approval"]["forge"] == "merge"
    assert team.audit() == {"same-change", "forge-approved"}
    approved = team.server("audit", "--attest", ID).json["predicate"]["approved"]
    assert (approved["by"], approved["forge"]) == ("mate", "merge")


def test_updating_the_branch_before_the_merge_changes_nothing(team, shop):
    number = team.publish()
    moved = team.push("main", {"docs/x.md": "Moved\n"})
    team.mate.git("switch", "-q", "--detach", team.tip())
    team.mate.git("merge", "-q", "--no-edit", moved)
    team.mate.git("push", "-q", "origin", f"HEAD:cycle/{ID}")
    team.tick()
    assert team.logged("revise") == [] and team.tip() == team.mate.head
    shop.merge("mate", number)
    team.server("sync")
    assert team.status["state"] == "landed" and "forge-approved" in team.audit()


@pytest.mark.parametrize("flaw", ["merged by another", "merged with an unchecked commit"])
@pytest.mark.slow
def test_other_merges_approve_nothing_and_fail_the_audit(team, shop, flaw):
    number = team.publish()
    if flaw == "merged with an unchecked commit":
        team.push(f"cycle/{ID}", {"src/b.py": "BROKEN\n"})
    shop.merge("another" if flaw == "merged by another" else "mate", number)
    team.tick()
    assert team.status["state"] == "withdrawn" and team.logged("accept") == []
    assert team.audit(code=1) == {"unapproved"}


@pytest.mark.slow
def test_a_change_of_dependencies_waits_for_the_owner(team, shop):
    team.report("Add a package.")
    team.tick()
    assert team.status["state"] == "drafted" and shop.pulls() == []
    assert team.mate.git("ls-remote", "origin", f"cycle/{ID}") == ""
    team.server.approve(ID)
    team.server("sync", "--push")
    assert team.tip() == team.status["landed"]["commit"]


def test_the_owner_can_still_approve_a_published_draft(team, shop):
    team.publish()
    draft = team.tip()
    team.server.approve(ID)
    team.mate.git("push", "-q", "origin", f"{draft}:main")
    team.server("sync")
    assert team.status["pull_request"]["state"] == "merged"
    assert team.audit() == {"same-change"}


def test_closing_the_pull_request_rejects_the_draft(team, shop):
    shop.close(team.publish())
    team.push("main", {"src/a.py": "VALUE = 1  # Moved.\n"})
    team.tick()
    assert team.status["state"] == "rejected" and len(shop.pulls()) == 1
    shop.comment("mate", 1, "/cyclegate retry")
    team.tick()
    assert team.status["pull_request"]["number"] == shop.pulls()[1][0]


def test_it_cannot_be_combined_with_keys(team, tmp_path):
    subprocess.run([need("ssh-keygen"), "-qt", "ed25519", "-N", "", "-f", tmp_path / "key"])
    keys = f'[approvals]\nkeys = ["{(tmp_path / "key.pub").read_text().strip()}"]\n'
    with pytest.raises(BadInput, match=r"forge\.approve"):
        parse(Policy, team.server.read("gates/policy.toml") + keys, "policy")
