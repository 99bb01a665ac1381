"""The pull requests of a stack."""

import pytest

from tests.engine.test_stacks import edit, stack
from tests.forge.team import Team


@pytest.fixture
def team(world, shop, tmp_path):
    return Team(world, shop, tmp_path, approve="local")


def publish(team, *names):
    """Draft a stack, approve it whole, and return the numbers of its pull requests."""
    team.server("sync")
    stack(team.server, *names)
    digest = team.server("review", names[-1], "--json").json["stack"]["digest"]
    team.server("approve", names[-1], "--stack", "--digest", digest)
    team.server("sync", "--push")
    return [pull(team, name)["number"] for name in names]


def pull(team, name):
    return team.server.status(name)["pull_request"]


def parent(team, name):
    return team.mate.git("rev-parse", f"{team.tip(f'cycle/{name}')}^")


@pytest.mark.slow
@pytest.mark.parametrize("shop", ["tea", "glab"], indirect=True)
def test_the_pull_requests_are_stacked_and_follow_a_squash(team, shop):
    a, b, c = publish(team, "a", "b", "c")
    assert list(map(shop.base_of, (a, b, c))) == ["main", "cycle/a", "cycle/b"]

    team.push("main", {"docs/x.md": "Moved\n"})
    shop.merge("mate", a)
    team.tick()
    assert list(map(shop.base_of, (b, c))) == ["main", "cycle/b"]
    assert (parent(team, "b"), parent(team, "c")) == (team.tip("main"), team.tip("cycle/b"))

    for number, name in ((b, "b"), (c, "c")):
        shop.wait_for_head(number, team.tip(f"cycle/{name}"))
        shop.merge("mate", number)
        team.tick()
        assert (pull(team, name)["number"], pull(team, name)["state"]) == (number, "merged")
        assert team.mate.changed(team.tip("main")) == {f"src/{name}"}
        assert team.server.steps(name).count("approve") == 1
    assert team.audit() == {"same-change"}
    team.clone("strict")("audit", "--require", "HEAD~3..HEAD")


def test_a_step_follows_a_revision_of_the_one_under_it_once_that_is_approved(team, shop):
    _, b = publish(team, "a", "b")
    first = team.tip("cycle/b")
    for name in "ab":
        shop.check(team.tip(f"cycle/{name}"), "lint", "failure")
    edit(team.server, "a", "src/a", "a", "revised")
    team.tick()
    assert team.tip("cycle/b") == first and team.server.status("b")["waiting_for"] == ["a"]
    team.server.approve("a")
    team.tick()
    assert parent(team, "b") == team.tip("cycle/a") and pull(team, "b")["number"] == b
    assert "revise" not in team.server.steps("b")


def test_a_teammates_commit_on_a_step_is_kept_through_a_squash(team, shop):
    a, _ = publish(team, "a", "b")
    theirs = team.push("cycle/b", {"src/by-hand": "Theirs\n"})
    shop.merge("mate", a)
    team.tick()
    assert team.server.status("b")["state"] == "drafted" and team.tip("cycle/b") == theirs
    team.server.approve("b")
    team.server("sync", "--push")
    assert team.mate.changed(team.tip("cycle/b")) == {"src/b", "src/by-hand"}
    assert parent(team, "b") == team.tip("main")


def test_after_a_plain_merge_the_next_step_is_only_moved(team, shop):
    _, b = publish(team, "a", "b")
    first = team.tip("cycle/b")
    team.mate.git("push", "-q", "origin", f"{first}^:refs/heads/main")
    team.server("sync", "--push")
    assert (shop.base_of(b), team.tip("cycle/b")) == ("main", first)


def test_a_step_that_is_squashed_before_it_was_replayed_passes_the_audit(team, shop):
    a, _ = publish(team, "a", "b")
    shop.merge("mate", a)
    team.server("sync")
    team.mate.git("switch", "-q", "--detach", team.tip("main"))
    team.mate.git("merge", "-q", "--squash", "origin/cycle/b")
    team.mate.git("commit", "-q", "--no-edit")  # The message quotes both steps' commits.
    team.mate.git("push", "-q", "origin", "HEAD:main")
    team.tick()
    assert pull(team, "b")["state"] == "merged" and team.audit() == {"same-change"}


@pytest.mark.parametrize("by", ["the forge", "a person"])
@pytest.mark.slow
def test_a_closed_step_gets_another_pull_request_only_if_the_forge_closed_it(team, shop, by):
    a, b = publish(team, "a", "b")
    shop.merge("mate", a)
    if by == "the forge":  # GitHub does that if the base branch is deleted through git or the API.
        shop.git("branch", "-D", "cycle/a")
    else:
        team.server("sync")
    shop.close(b)
    team.tick()
    if by == "the forge":
        assert shop.base_of(pull(team, "b")["number"]) == "main" and len(shop.pulls()) == 3
    else:
        assert pull(team, "b")["state"] == "closed" and len(shop.pulls()) == 2


@pytest.mark.slow
def test_no_pull_request_stays_open_on_a_step_that_was_turned_down(team, shop):
    a, b, c = publish(team, "a", "b", "c")
    shop.close(a)
    team.tick()
    assert not shop.is_open(b) and not shop.is_open(c)
    shop.threads[a].closed = None
    team.tick()
    assert [pull(team, name)["state"] for name in "abc"] == ["open"] * 3


def test_a_step_does_not_publish_the_one_under_it(team):
    team.server("sync")
    stack(team.server, "a", "b")
    team.server.approve("a", "--to-branch", "private")
    team.server.approve("b")
    [fault] = team.server("sync", "--push", "--json", code=1).json["faults"]
    assert fault["code"] == "unpublished-base"
    assert team.mate.git("ls-remote", "origin", "cycle/b") == ""
