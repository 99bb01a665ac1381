"""Reaching a forge: its address, git's own settings, lost replies and rate limits."""

import os

import pytest

from cyclegate.forge.address import Address, locate
from cyclegate.forge.api import Reply
from cyclegate.git.repository import Repository
from tests.forge.loopback import TOKEN
from tests.forge.team import ID, Team
from tests.programs import need


@pytest.mark.parametrize("shop", ["gh", "glab"], indirect=True)
@pytest.mark.slow
def test_a_pull_request_is_opened_once_whatever_fails(local_team, shop):
    team, limited = local_team, []
    team.report()
    team.tick()
    team.server.approve(ID)

    def interfere(method, path, reply):
        if not limited:
            limited.append(path)
            reply.status, reply.headers = 429, {"Retry-After": "0"}
        elif method == "POST" and "graphql" not in path:
            reply.status, reply.body = 408, {"message": f"Timed out for {TOKEN}"}
        return reply

    shop.interfere = interfere
    failed = team.server("sync", "--push", code=3)
    assert "HTTP 408" in failed.err and TOKEN not in failed.err

    # A newer pull request from a branch of the same name, as from a fork, isn't the cycle's.
    other = shop.open_pull(f"cycle/{ID}", "main", "A stranger's", "")
    other.versions[-1].commit = "f" * 40
    shop.close(other.number)
    team.server("sync", "--push")
    assert len(shop.pulls()) == 2 and team.status["pull_request"]["number"] == 2


@pytest.mark.parametrize(
    ("status", "headers", "body", "seconds"),
    [
        (200, {"x-ratelimit-remaining": "0"}, "", None),
        (200, {}, r'{"body": "It said {\"type\": \"RATE_LIMITED\"}"}', None),
        (403, {}, "Resource not accessible", None),
        (403, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "1900"}, "", 900),
        (403, {"retry-after": "5"}, "", 5),
        (403, {"x-ratelimit-reset": "4000"}, "You have exceeded a secondary rate limit.", 60),
        (429, {"x-ratelimit-remaining": "14", "x-ratelimit-reset": "4000"}, "", 60),
        (200, {}, '{"errors":[{"type":"RATE_LIMITED"}]}', 60),
    ],
)
def test_a_rate_limit_is_distinguished_from_a_refusal(status, headers, body, seconds):
    assert Reply(status, headers, body).seconds_to_wait(now=1000) == seconds


def test_a_remote_and_the_policy_name_the_forge(world, tmp_path, monkeypatch):
    # ssh reads its configuration from the account's home, whatever HOME says.
    (tmp_path / "config").write_text("Host work\nHostName host.example\n")
    (tmp_path / "ssh").write_text(f'#!/bin/sh\nexec {need("ssh")} -F {tmp_path}/config "$@"\n')
    (tmp_path / "ssh").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    world.git("config", "url.https://host.example/.insteadOf", "short:")
    plain, below = Address("host.example", "a/b"), Address("host.example", "a/b", "gitlab")
    cases = [
        ("https://me:secret@host.example/a/b.git", None, plain),
        ("git@host.example:a/b.git", None, plain),
        ("ssh://git@host.example/a/b", None, plain),
        ("ssh://git@host.example:22/a/b.git/", None, plain),
        ("git@work:a/b", None, plain),
        ("short:a/b", None, plain),
        ("http://host.example:3000/a/b/c", None, Address("host.example:3000", "a/b/c")),
        ("https://host.example/gitlab/a/b.git", "a/b", below),
        ("git@ssh.example:a/b.git", "https://host.example/gitlab/a/b", below),
        ("https://host.example/mirror.git", "a/b", plain),
        ("https://mirror.example/a/b.git", "https://host.example/a/b", plain),
        ("/srv/mirror.git", "host.example/a/b", plain),
    ]
    for url, repository, expected in cases:
        world.git("config", "remote.origin.url", url)
        assert locate(Repository.find(world.root), "origin", repository) == expected, url


@pytest.mark.parametrize("shop", ["glab"], indirect=True)
def test_gitlab_can_be_under_a_sub_path(world, shop, tmp_path):
    shop.url = shop.url.replace("/team/", "/gitlab/team/")
    world.git("config", "--global", "--add", f"url.{shop.folder}.insteadOf", shop.url)
    team = Team(world, shop, tmp_path, more='repository = "team/shop"')
    team.report()
    world("sync")
    assert team.status["state"] == "registered"
    assert all(path.startswith("/gitlab/api/") for _, path in shop.requests)


def test_git_keeps_its_own_way_in_and_needs_no_atomic_push(world, tmp_path):
    world.policy('[forge]\nremote = "origin"\nlog_remote = "origin"')
    world.git("clone", "-q", "--bare", ".", tmp_path / "origin.git")
    world.git("-C", tmp_path / "origin.git", "config", "receive.advertiseAtomic", "false")
    world.git("remote", "add", "origin", f"127.0.0.1:{tmp_path}/origin.git")
    (tmp_path / "tunnel").write_text('#!/bin/sh\nexec sh -c "$2"\n')
    (tmp_path / "tunnel").chmod(0o755)
    env = {"GIT_SSH": str(tmp_path / "tunnel"), "GIT_SSH_VARIANT": "simple"}
    world("sync", env=env)
    world.draft()
    world.approve()
    world("sync", "--push", env=env)
    branches = world.git("-C", tmp_path / "origin.git", "branch", "--format=%(refname:short)")
    assert branches.split() == ["cycle/fix", "cyclegate/log", "main"]
