"""A server, a laptop, a teammate and an auditor, on a real Gitea with a protected branch."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.agents.scripted import BACKLOG, TEST, hire
from tests.forge import gitea
from tests.programs import need
from tests.world import FIX, FIXED, World

REPO = "repos/owner/shop"
AGENT = f"""\
env; cat .git/config ~/.config/tea/config.yml
if [ "$CYCLEGATE_ROLE" = reproduce ]; then echo "{FIXED}" > {TEST}; exit; fi
{FIX}
if grep -qs 'Say why' "$CYCLEGATE_FEEDBACK"; then echo '# Two is right.' >> src/a.py; fi
"""


@pytest.mark.slow
def test_an_issue_becomes_a_merged_pull_request(world, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    tea, key, server = need("tea"), tmp_path / "key", world
    subprocess.run([need("ssh-keygen"), "-qt", "ed25519", "-N", "", "-f", key], check=True)
    keys = f'[approvals]\nkeys = ["{Path(f"{key}.pub").read_text().strip()}"]\n'
    table = '[forge]\nremote = "origin"\npreset = "tea"\nlog_remote = "origin"\n'
    hire(server, AGENT, more=keys + table + BACKLOG)
    outputs = []

    def cli(clone, *args):
        """Run a command, and keep its output to search for tokens."""
        ran = clone(*args)
        outputs.append(ran.out + ran.err)
        return ran.out

    with gitea.started() as forge:

        def clone(name, user):
            server.git("clone", "-q", forge.remote(user, "owner/shop"), tmp_path / name)
            return World(tmp_path / name)

        forge.create_repository("owner", "shop")
        forge("owner", "PUT", f"{REPO}/collaborators/mate", permission="write")
        server.git("remote", "add", "origin", forge.remote("owner", "owner/shop"))
        server.git("push", "-q", "origin", "main")
        only_mate = {"enable_push_whitelist": True, "push_whitelist_usernames": ["mate"]}
        rule = {"rule_name": "main", "enable_push": True, **only_mate}
        forge("owner", "POST", f"{REPO}/branch_protections", **rule)
        login = ("--name", "test", "--url", forge.url, "--token", forge.tokens["owner"])
        subprocess.run([tea, "login", "add", *login], check=True, stdin=subprocess.DEVNULL)
        mate, laptop = clone("mate", "mate"), clone("laptop", "owner")
        laptop.git("config", "user.signingkey", key)
        laptop.git("config", "user.name", "Owner On Laptop")
        checkout = server.head

        def mate_pushes(text):
            mate.git("pull", "-q")
            mate.commit({"docs/x.md": text})
            mate.git("push", "-q", "origin", "main")

        def tick():
            for command in ("sync", "run", "sync --push"):
                cli(server, *command.split())

        def pull_of(name):
            found = server.status(name)["pull_request"]
            return found["number"], found["state"]

        def approve_on_laptop():
            cli(laptop, "sync")
            laptop.approve("issue-1")
            cli(laptop, "sync", "--push")

        # An issue becomes a draft on the remote's tip.
        label = forge("owner", "POST", f"{REPO}/labels", name="bug", color="#ff0000")["id"]
        issue = {"title": "VALUE is 1, not 2", "body": "It should be 2.", "labels": [label]}
        forge("mate", "POST", f"{REPO}/issues", **issue)
        assert server("add", "--label", "unknown", "--json").json["cycles"] == []
        cli(server, "add", "--label", "bug")
        server.register("next", after=["issue-1"], build="touch src/b", accept="test -e src/b")
        mate_pushes("One\n")
        tick()
        assert server.status("issue-1")["draft"]["base"] == mate.head
        assert forge("owner", "GET", f"{REPO}/pulls") == []

        # It is approved on the laptop, and opens one pull request.
        mate_pushes("Two\n")
        approve_on_laptop()
        tick()
        assert pull_of("issue-1") == (2, "open")
        [pull] = forge("owner", "GET", f"{REPO}/pulls")
        assert (pull["title"], pull["head"]["ref"]) == (issue["title"], "cycle/issue-1")
        for evidence in ("before: fail", "after:  pass", "tests: pass", "Owner On Laptop"):
            assert evidence in pull["body"]
        assert server.status("next")["waiting_for"] == ["issue-1"]

        # A line comment leads to a revision, which isn't pushed until it is approved.
        line = {"path": "src/a.py", "new_position": 1, "body": "Say why."}
        forge("mate", "POST", f"{REPO}/pulls/2/reviews", event="COMMENT", comments=[line])
        assert "1 new comment" in cli(server, "sync")
        cli(server, "revise", "issue-1")
        tick()
        assert server.status("issue-1")["state"] == "drafted"
        assert mate.git("ls-remote", "origin", "cycle/issue-1").startswith(pull["head"]["sha"])
        approve_on_laptop()
        tick()
        mate_pushes("Three\n")

        # A squash frees the cycle that waited.
        gitea.eventually(lambda: forge("mate", "POST", f"{REPO}/pulls/2/merge", Do="squash"))
        tick()
        assert pull_of("issue-1") == (2, "merged")
        assert server.status("next")["state"] == "drafted"
        assert len(forge("owner", "GET", f"{REPO}/pulls?state=all")) == 1

        # That cycle is merged by a rebase, which gives its commit another id.
        server.approve("next", "--key", key)
        cli(server, "sync", "--push")
        assert pull_of("next") == (3, "open")
        mate_pushes("Four\n")
        gitea.eventually(lambda: forge("mate", "POST", f"{REPO}/pulls/3/merge", Do="rebase"))
        cli(server, "sync")
        assert pull_of("next") == (3, "merged")
        auditor = clone("auditor", "mate")

    assert auditor.read("src/a.py") == "VALUE = 2\n# Two is right.\n"
    assert auditor.changed("HEAD") == {"src/b"}
    assert auditor.head != server.status("next")["landed"]["commit"]
    for merged in ("HEAD~2", "HEAD"):
        cli(auditor, "audit", "--require", f"{merged}~..{merged}")
    assert server.head == checkout
    state = (x for x in Path(os.environ["CYCLEGATE_HOME"]).rglob("*") if x.is_file())
    outputs += [path.read_text(errors="replace") for path in state]
    outputs += [cli(server, "logs", "issue-1"), server.git("log", "cyclegate/log")]
    assert not any(token in text for token in forge.tokens.values() for text in outputs)
