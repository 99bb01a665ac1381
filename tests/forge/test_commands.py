"""Commands and comments on a pull request, and a sync that is killed."""

import itertools
import os
import signal

import pytest

from tests import forks
from tests.forge.team import ID


@pytest.mark.slow
def test_a_command_takes_effect_once_and_its_text_is_only_a_note(team, shop):
    number = team.publish()
    shop.comment("mate", number, "/cyclegate retry Too early.")
    shop.comment("mate", number, "/cyclegate revise --allow docs/** --no-test WISH-one")
    for _ in range(2):
        team.tick()
    [revision], [ignored] = team.logged("revise"), team.logged("ignore")
    assert revision["actor"] == ignored["actor"] == "mate"
    assert revision["revision"]["note"] == "--allow docs/** --no-test WISH-one"
    assert team.server("review", ID, "--json").json["allow"] == ["src/**", "tests/**"]

    # The retry that didn't apply isn't saved up for a time when it would.
    team.server("reject", ID, "--reason", "No.")
    team.server("sync")
    assert team.status["state"] == "rejected"


@pytest.mark.parametrize("shop", ["gh", "glab"], indirect=True)
def test_only_comments_that_still_stand_go_to_the_builder(local_team, shop):
    team, number = local_team, local_team.publish()
    shop.review("ana", number, "COMMENTED", lines=["WISH-open", "WISH-resolved"])
    shop.review("ana", number, "PENDING", "WISH-pending", lines=["WISH-pending"])
    shop.review("bo", number, "APPROVED", "LGTM")
    shop.comment("linter[bot]", number, "WISH-bot")
    if shop.preset == "gh":  # GitLab can't dismiss a review.
        shop.review("mate", number, "DISMISSED", "WISH-dismissed", lines=["WISH-dismissed"])
    assert "3 new comments, by ana, linter[bot]" in team.server("sync").out
    shop.threads[number].comments[1].resolved = True
    team.server("sync")
    assert "words of ana, linter[bot]." in team.server("revise", ID).err
    team.tick()
    team.server.approve(ID)
    team.server("sync", "--push")
    assert team.published() == "VALUE = 2\n# WISH-bot\n# WISH-open"

    # The push has outdated the line comment, which is still the same comment.
    shop.threads[number].comments[0].commit = "outdated"
    shop.comment("bo", number, "+1")
    assert "new comment" not in team.server("sync").out
    team.server("revise", ID, code=2)


def test_a_command_can_withdraw_an_approved_pull_request(local_team, shop):
    number = local_team.publish()
    shop.comment("mate", number, "/cyclegate withdraw")
    local_team.server("sync")
    assert local_team.status["state"] == "withdrawn" and shop.is_open(number)
    local_team.server("sync", "--push")
    assert not shop.is_open(number) and local_team.audit() == set()


def test_a_fetched_log_cannot_be_started_or_published_from_the_forge(team, shop):
    number = team.publish()
    team.server("revise", ID, "--note", "WISH-unpublished")
    team.server("run")
    team.server.git("push", "-q", "origin", "cyclegate/log", "refs/cyclegate/*")
    other, head = team.clone("other"), team.tip()
    other.git("fetch", "-q", "origin", "refs/cyclegate/*:refs/cyclegate/*")
    other("run", code=None)
    shop.comment("mate", number, "/cyclegate revise WISH-foreign")
    other("sync", "--push")
    assert other.steps(ID)[-1] == "ignore" and team.tip() == head


@pytest.mark.slow
def test_a_killed_sync_repeats_no_comment_and_loses_no_command(team, shop, tmp_path):
    pid, hook = tmp_path / "pid", shop.folder / "hooks/post-receive"
    hook.write_text(f"#!/bin/sh\ngrep -q refs/heads/cycle/ && kill -9 $(cat {pid})\n")
    hook.chmod(0o755)
    options = {"cwd": team.server.root, "before": ("os", "system", f"echo $PPID > {pid}")}

    def sync_until_it_survives():
        """Kill it after every write and push, and at each request in turn, before the reply."""
        for fatal in itertools.count(1):
            shop.requests.clear()

            def interfere(method, path, reply, fatal=fatal):
                is_write = method != "GET" and "graphql" not in path
                if not is_write and len(shop.requests) != fatal:
                    return reply
                os.kill(int(pid.read_text()), signal.SIGKILL)
                return None

            shop.interfere = interfere
            process = forks.run(["sync", "--push"], env=dict(os.environ), **options)
            if process.returncode != -signal.SIGKILL:
                assert process.returncode == 0 and fatal > 3
                return

    issue = team.report("Unsure what it should be.")
    team.server("sync")
    team.server("run", code=1)
    sync_until_it_survives()
    shop.comment("mate", issue, "/cyclegate retry Make it two.")
    sync_until_it_survives()
    team.server("run")
    sync_until_it_survives()

    assert len(team.logged("retry")) == 1 and team.logged("ignore") == []
    [(number, _, _)] = shop.pulls()
    assert team.status["pull_request"]["number"] == number
    [reply] = [text for author, text in shop.comments(issue) if author == "owner"]
    assert team.status["pull_request"]["url"] in reply
