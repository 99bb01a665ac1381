"""Looking after a pull request: its checks, conflicts, teammates' commits, and a revert."""

import pytest

from cyclegate.engine.project import Project
from cyclegate.forge.clients import GitHub, GitLab
from cyclegate.forge.sync import sync
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.values import replace
from cyclegate.schedule import messages, notices
from cyclegate.trust.conversations import Conversation
from tests.forge.team import ID


@pytest.mark.slow
def test_failing_checks_start_at_most_two_revisions(team, shop):
    team.publish()
    for wish in ("WISH-a", "WISH-b", "WISH-c"):
        shop.check(team.tip(), "lint", "failure", wish)
        team.tick()
    assert team.published() == "VALUE = 2\n# WISH-a\n# WISH-b"
    assert team.status["pull_request"]["checks"] == "failing"
    assert "checks failing" in team.server("status").out
    status = Project.find(team.server.root).log.read()[ID]
    _, body = messages.format_message("shop", [notices.notice_for(status)])
    assert "checks are failing" in body

    # The forge no longer shows the pull request, so the last that was logged is all there is.
    shop.threads[2].branch = None
    team.server("sync")


@pytest.mark.parametrize("draft", ["first", "revised"])
@pytest.mark.slow
def test_a_failing_check_is_no_licence_to_edit_the_frozen_test(team, shop, draft):
    number = team.publish()
    if draft == "revised":
        shop.comment("mate", number, "/cyclegate revise WISH-other")
        team.tick()
    published = team.tip()
    shop.check(published, "lint", "failure", "WISH-weaken")
    team.tick()
    assert team.status["reason"]["code"] == "out-of-bounds" and team.tip() == published


@pytest.mark.slow
def test_a_failure_is_blamed_on_the_work_only_with_evidence(team, shop):
    team.publish()
    base = team.tip("main")
    shop.check(team.tip(), "cyclegate audit", "failure")
    shop.check(team.tip(), "lint", "failure", "WISH-lint")
    for state in ("pending", "failure"):
        shop.check(base, "lint", state)
        team.server("sync")
        assert team.logged("revise") == []
    mended = team.push("main", {"docs/x.md": "Mended\n"})
    shop.check(mended, "lint", "success")
    team.tick()
    assert team.status["draft"]["base"] == mended and team.published() == "VALUE = 2"


def test_work_that_fails_after_a_rebase_goes_back_to_its_builder(team, shop):
    team.publish()
    for commit in (team.tip(), team.tip("main")):
        shop.check(commit, "lint", "failure")
    stricter = "echo WISH-new; grep -q -e 'VALUE = 1' -e WISH-new src/a.py\n"
    shop.check(team.push("main", {"tests/gate.sh": stricter}), "lint", "success")
    team.tick()
    assert team.published() == "VALUE = 2\n# WISH-new"


def test_under_local_approval_a_rebuilt_draft_waits_for_the_owner(local_team, shop):
    team, number = local_team, local_team.publish()
    approved = team.tip()
    team.push("main", {"src/a.py": "VALUE = 1  # Moved.\n"})
    shop.review("mate", number, "APPROVED")
    team.tick()
    assert (team.status["state"], team.status["pull_request"]["conflicts"]) == ("drafted", True)
    assert team.tip() == approved
    team.server.approve(ID)
    team.server("sync", "--push")
    assert team.published() == "VALUE = 2  # Moved." and len(shop.pulls()) == 1


@pytest.mark.parametrize("by", ["a check", "the owner"])
@pytest.mark.slow
def test_an_approval_outlasts_only_a_revision_that_nobody_asked_for(local_team, shop, by):
    team, number = local_team, local_team.publish()
    if by == "a check":
        shop.check(team.tip(), "lint", "failure", "WISH-lint")
    else:
        team.server("revise", ID, "--note", "WISH-other")
    team.tick()
    shop.merge("mate", number)
    team.server("sync")
    assert team.status["state"] == ("landed" if by == "a check" else "withdrawn")


def test_a_teammates_commit_that_fails_stays_on_the_branch_until_they_mend_it(team, shop):
    team.publish()
    broken = team.push(f"cycle/{ID}", {"src/b.py": "BROKEN\n"})
    team.tick()
    assert team.status["state"] == "failed" and team.tip() == broken
    team.push(f"cycle/{ID}", {"src/b.py": "Mended\n"})
    team.tick()
    assert team.tip() == team.status["draft"]["commit"] and team.published("src/b.py") == "Mended"

    # It also survives a conflict, for which the agent builds again.
    team.push("main", {"src/a.py": "VALUE = 1  # Moved.\n"})
    team.tick()
    assert (team.published(), team.published("src/b.py")) == ("VALUE = 2  # Moved.", "Mended")


def test_a_teammate_can_resolve_a_conflict(team, shop):
    team.publish()
    moved = team.push("main", {"src/a.py": "VALUE = 1  # Moved.\n"})
    team.mate.git("switch", "-q", "--detach", team.tip())
    team.mate.git("merge", "-q", moved, check=False)
    team.mate.write({"src/a.py": "VALUE = 2  # By hand.\n"})
    team.mate.commit()
    team.mate.git("push", "-q", "origin", f"HEAD:cycle/{ID}")
    team.tick()
    assert team.tip() == team.status["draft"]["commit"]
    assert (team.status["draft"]["base"], team.published()) == (moved, "VALUE = 2  # By hand.")


@pytest.mark.parametrize("how", ["by git revert, with changes", "by hand"])
def test_a_reverted_merge_can_be_retried(team, shop, how):
    number, mate = team.publish(), team.mate
    if how == "by hand":
        shop.merge("mate", number)
    else:
        shop.review("mate", number, "APPROVED")
        team.server("sync")
        mate.git("push", "-q", "origin", f"{team.tip()}:main")
        shop.close(1)
    team.server("sync")
    team.server("retry", ID, code=1)
    team.server.register("next", after=[ID], build="touch src/b", accept="test -e src/b")
    mate.git("switch", "-q", "--detach", team.tip("main"))
    mate.git("revert", "--no-edit", "HEAD")
    if how == "by hand":
        mate.git("commit", "-q", "--amend", "-m", "Go back")
    else:
        mate.write({"docs/x.md": "Why\n"})
        mate.git("commit", "-q", "--amend", "-a", "--no-edit")
    mate.git("push", "-q", "origin", "HEAD:main")
    team.tick()
    assert team.status["pull_request"]["state"] == "reverted"
    assert team.server.status("next")["waiting_for"] == [ID]

    shop.comment("mate", 1, "/cyclegate retry")
    team.tick()
    again = team.status["pull_request"]["number"]
    shop.review("mate", again, "APPROVED")
    team.server("sync")
    team.server("sync")
    assert again != number and team.status["pull_request"]["state"] == "open"
    shop.merge("mate", again)
    team.server("sync")
    assert team.status["pull_request"]["state"] == "merged"
    assert team.audit() == {"same-change", "forge-approved"}


@pytest.mark.slow
def test_an_approval_from_before_a_revert_does_not_excuse_the_next_merge(team, shop):
    shop.merge("mate", team.publish())
    team.mate.git("switch", "-q", "--detach", team.tip("main"))
    team.mate.git("revert", "--no-edit", "HEAD")
    team.mate.git("push", "-q", "origin", "HEAD:main")
    team.server("sync")
    team.server("sync")
    shop.comment("mate", 1, "/cyclegate retry WISH-other")
    team.tick()
    shop.merge("another", team.status["pull_request"]["number"])
    team.server("sync")
    assert "unapproved" in team.audit(code=1)


@pytest.mark.slow
@pytest.mark.parametrize("shop", ["gh", "glab"], indirect=True)
def test_an_idle_sync_of_a_hundred_pull_requests_makes_at_most_ten_requests(
    team, shop, monkeypatch
):
    team.publish()
    shop.check(team.tip(), "lint", "failure")
    shop.check(team.tip("main"), "lint", "failure")
    # The other cycles borrow the first one's commit, which saves a hundred builds.
    project = Project.find(team.server.root)
    first = project.log.read()[ID]
    for _ in range(99):
        issue = team.report()
        name = f"issue-{issue}"
        shop.git("branch", f"cycle/{name}", f"cycle/{ID}")
        number = shop.open_pull(f"cycle/{name}", "main", "A fix", "").number
        registration = replace(first.registration, issue=ev.Issue(issue, is_labelled=True))
        project.log.append(name, ev.Register(registration=registration))
        project.log.append(name, ev.Follow(pull=replace(first.landing.pull, number=number)))
    # The first sync reads every conversation. They are empty, so that is left out to save time.
    for client in (GitHub, GitLab):
        monkeypatch.setattr(client, "read_issue", lambda *_: Conversation())
        monkeypatch.setattr(client, "read_pull", lambda *_: Conversation())
    assert sync(project, push=True).faults == []
    shop.requests.clear()
    assert team.server("sync", "--push", "--quiet").out == ""
    assert 0 < len(shop.requests) <= 10
    statuses = team.server("status", "--json").json["cycles"]
    assert [each["pull_request"]["checks"] for each in statuses] == ["failing"] * 100
