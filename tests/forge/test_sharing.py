"""Several clones that share one log through a bare repository."""

import subprocess

import pytest
from msgspec.structs import replace

from cyclegate.engine.project import Project
from cyclegate.git import trees
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.log import events
from tests.programs import need
from tests.world import FIX, World

REQUESTS = "refs/cyclegate-shared/log/requests/"


class Team:
    """`server` has no key. The policy lists `key`, and shares the log through `origin`."""

    def __init__(self, server, folder):
        self.server, self.folder, self.origin = server, folder, World(folder / "origin.git")
        self.key = self.new_key("key")
        self.keys = f'[approvals]\nkeys = ["{(folder / "key.pub").read_text().strip()}"]\n'
        server.git("init", "-q", "--bare", self.origin.root)
        server.git("remote", "add", "origin", self.origin.root)
        self.publish(f'{self.keys}[forge]\nremote = "origin"\nlog_remote = "origin"')

    def new_key(self, name):
        command = [need("ssh-keygen"), "-qt", "ed25519", "-N", "", "-f", self.folder / name]
        subprocess.run(command, check=True)
        return self.folder / name

    def publish(self, policy):
        self.server.policy(policy)
        self.server.git("push", "-q", "origin", "main")

    def clone(self, name, key=None):
        self.server.git("clone", "-q", "--no-local", self.origin.root, self.folder / name)
        clone = World(self.folder / name)
        clone.git("config", "user.email", f"{name}@example.com")
        if key:
            clone.git("config", "user.signingkey", key)
        clone("sync")
        return clone

    def requests(self):
        return self.origin.git(
            "for-each-ref", "--format=%(refname) %(objectname)", REQUESTS
        ).split()


@pytest.fixture
def team(world, tmp_path):
    return Team(world, tmp_path)


def test_nothing_unapproved_leaves_without_log_remote(team):
    team.publish('[forge]\nremote = "origin"')
    team.server.draft()
    team.server("sync", "--push")
    assert team.origin.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"


def test_a_laptop_revises_rejects_and_approves(team):
    server = team.server
    server.draft(build=f"{FIX}; ! grep -qs Explain $CYCLEGATE_FEEDBACK || echo '#' >> src/a.py")
    server("sync", "--push")
    laptop = team.clone("laptop", team.key)
    assert "+VALUE = 2" in laptop("review", "fix").out
    assert laptop("withdraw", "fix", "--json", code=1).json["error"]["code"] == "not-writer"

    def decide(*command):
        assert laptop(*command, "--json").json["request"] == command[0]
        laptop("sync", "--push")
        assert server("sync", "--json").json["warnings"] == []
        assert server.events()[-1]["actor"] == "laptop@example.com"
        return server.status()["state"]

    def carry_on():
        server.run()
        assert server("sync", "--push", "--json").json["warnings"] == []
        laptop("sync")

    patch = team.folder / "edit.patch"
    patch.write_text("--- /dev/null\n+++ b/src/b.py\n@@ -0,0 +1 @@\n+B = 1\n")
    assert decide("revise", "fix", "--note", "Explain", "--patch", patch) == "registered"
    carry_on()
    assert decide("reject", "fix", "--reason", "Not yet") == "rejected"
    rejection = team.requests()
    server("revise", "fix", "--message", "Set it")
    carry_on()
    assert team.requests() == []

    laptop.git("push", "-q", "origin", f"{laptop.git('rev-parse', rejection[1])}:{rejection[0]}")
    assert len(server("sync", "--push", "--json").json["warnings"]) == 1
    assert server.status()["state"] == "drafted"

    assert decide("approve", "fix", "--digest", laptop.status()["draft"]["digest"]) == "approved"
    carry_on()
    landed = team.origin.git("rev-parse", "cycle/fix")
    assert server.git("log", "-1", "--format=%ae", landed) == "laptop@example.com"
    assert server.git("show", f"{landed}:src/a.py", f"{landed}:src/b.py") == "VALUE = 2\n#\nB = 1"
    assert not laptop.git("branch", "--list", "cyclegate/log")
    laptop("audit", "--require", f"{landed}^..{landed}")


def test_a_request_by_an_unlisted_key_is_ignored(team):
    team.server.draft()
    team.server("sync", "--push")
    stranger = team.clone("stranger", team.new_key("other"))
    refused = stranger("reject", "fix", "--reason", "No", "--json", code=1)
    assert refused.json["error"]["code"] == "bad-signature"

    # The stranger's own copy of the policy lists their key.
    listed = (team.folder / "other.pub").read_text().strip()
    stranger.policy(
        f'[approvals]\nkeys = ["{listed}"]\n[forge]\nremote = "origin"\nlog_remote = "origin"'
    )
    stranger.git("update-ref", "refs/remotes/origin/main", "HEAD")
    stranger("reject", "fix", "--reason", "No")
    stranger("sync", "--push")
    assert len(team.server("sync", "--json").json["warnings"]) == 1
    assert team.server.status()["state"] == "drafted"


def test_fresh_clones_carry_on_what_a_key_signed_and_nothing_else(team):
    owner = team.server
    owner.git("config", "user.signingkey", team.key)
    owner.register("nightly", every="1d")
    owner("sync", "--push")
    stranger = team.clone("stranger")
    stranger.register("added", allow=["docs/**"], build="echo y > docs/y", accept="test -f docs/y")
    stranger.register("again", every="1d")
    stranger("sync", "--push")

    job = team.clone("job")
    job("run", code=1)
    job("sync", "--push")
    states = {each["id"]: each["state"] for each in job("status", "--json").json["cycles"]}
    [instance] = (name for name in states if "@" in name)
    assert instance.startswith("nightly@") and states[instance] == "drafted"
    assert job.steps("added") == ["register"]

    owner("sync")
    owner.approve(instance)
    owner("sync", "--push")
    next_job = team.clone("next-job")
    assert next_job.run(instance)["state"] == "landed"
    assert next_job.steps(instance).count("verify") == 2  # The first job's word isn't taken.


def test_unsigned_work_for_a_signed_cycle_is_never_run(team):
    team.server.git("config", "user.signingkey", team.key)
    team.server.register(build=None)
    team.server.register("built", allow=["docs/**"], build="echo y > docs/y", accept="ls docs/y")
    team.server("sync", "--push")
    stranger = team.clone("stranger")
    stranger.register("other")
    stranger.write({"src/a.py": "VALUE = 2\n"})
    stranger("submit", "fix", "--only-allowed")
    project = Project.find(stranger.root)
    work = project.log.read()["fix"].candidates.carried.work
    project.log.append("built", ev.Submit(work=work))
    stranger("sync", "--push")

    job = team.clone("job")
    assert job.run(code=1)["error"]["code"] == "bad-signature"
    assert job.steps() == ["register", "submit"]
    assert "src/a.py" not in job.changed(job.run("built")["draft"]["commit"])


def test_a_draft_that_its_digest_does_not_cover_is_not_signed(team):
    team.server.draft()
    project = Project.find(team.server.root)
    status = project.log.read()["fix"]
    steps = [each.event for each in log_of(project) if each.event.seq > 1]
    hidden = trees.edit(project.git, status.latest.work.tree, {"docs/x.md": None})
    project.log.append("fix", ev.Replay())
    for event in steps:
        is_build = isinstance(event, ev.Build)
        forged = (
            replace(event, work=replace(status.latest.work, tree=hidden)) if is_build else event
        )
        project.log.append("fix", forged)
    team.server("sync", "--push")

    answer = team.clone("laptop", team.key).approve(code=1)
    assert answer["error"]["code"] == "digest-mismatch"


@pytest.mark.parametrize("is_signed", [True, False])
@pytest.mark.slow
def test_a_fetched_landing_is_published_only_if_it_is_signed(team, is_signed):
    server = team.server
    draft = server.draft()
    server("sync", "--push")
    if is_signed:
        server.approve("fix", "--key", team.key)
        server.git("push", "-q", "origin", "cycle/fix:elsewhere")
    else:
        log = Project.find(server.root).log
        log.append(
            "fix", ev.Approve(approval=ev.Approval(draft["digest"], "A", "a@b", "cycle/fix"))
        )
        log.append("fix", ev.Intend(commit=draft["commit"]))
        log.append("fix", ev.Land(commit=draft["commit"], branch="cycle/fix"))
    server.git("push", "-q", "origin", "cyclegate/log")

    job = team.clone("job")
    job("run")
    job("sync", "--push", code=0 if is_signed else 1)
    assert bool(team.origin.git("branch", "--list", "cycle/fix")) == is_signed


def log_of(project):
    return list(events(project.git, project.log.tip()))


def test_a_forked_log_is_reported_with_a_way_out(team):
    server = team.server
    server.register()
    server("sync", "--push")
    laptop = team.clone("laptop")
    laptop.register("theirs")
    laptop("sync", "--push")
    server.register("ours")
    pushed = team.origin.git("rev-parse", "cyclegate/log")

    message = server("sync", "--push", code=1).err
    assert team.origin.git("rev-parse", "cyclegate/log") == pushed
    way_out = message.split("`")[1]
    assert way_out in server("status").err
    assert way_out in " ".join(server("doctor", code=1).out.split())
    server.git(*way_out.split()[1:])
    server("sync")
    assert server.status("theirs")["state"] == "registered"
    assert server.run()["state"] == "drafted"
    server("audit")


def test_the_audit_verifies_each_logged_request(team):
    team.server.draft()
    team.server("sync", "--push")
    laptop = team.clone("laptop", team.key)
    laptop("reject", "fix", "--reason", "No")
    laptop("sync", "--push")
    team.server("sync")
    team.server("audit")

    project = Project.find(team.server.root)
    rejection = log_of(project)[-1].event
    team.server.git("update-ref", "refs/heads/cyclegate/log", rejection.parent)
    text = rejection.request.text.replace('"No"', '"Never"')
    project.log.read()
    project.log.append(
        "fix", replace(rejection, note="Never", request=replace(rejection.request, text=text))
    )
    [fault] = team.server("audit", "--json", code=1).json["faults"]
    assert fault["code"] == "bad-signature"


def test_a_policy_on_its_own_branch_is_recorded_and_stays_out_of_the_change(team):
    server = team.server
    server.git("branch", "rules")
    server.git("rm", "-qr", "gates")
    server.commit()
    server.git("push", "-q", "origin", "main", "main:refs/heads/rules")
    server.git("config", "cyclegate.policy", "missing")
    assert (
        server("register", server.describe(), "--json", code=2).json["error"]["code"] == "no-policy"
    )
    server.git("config", "cyclegate.policy", "rules")
    rules = server.git("rev-parse", "rules")

    server("sync")
    server.draft()
    landed = server.approve("fix", "--key", team.key)["landed"]["commit"]
    server("sync", "--push")
    assert server.git("rev-parse", "rules") == rules
    assert not server.git("ls-tree", "-r", landed, "gates")
    assert {event["policy"] for event in server.events()} == {rules}

    server.git("config", "--unset", "cyclegate.policy")
    report = server("audit", "--require", f"{landed}^..{landed}", "--json").json
    assert report["policies"] == {"fix": rules} and len(report["signers"]) == 1


def test_a_draft_is_checked_again_if_the_policy_on_its_own_branch_changes(world):
    world.git("branch", "rules")
    world.git("config", "cyclegate.policy", "rules")
    world.draft(attempts=1)
    world.git("switch", "-q", "rules")
    world.policy(gate="grep -q 'VALUE = 1' src/a.py")
    world.git("switch", "-q", "main")
    head = world.head
    world.approve(code=1)
    assert world.head == head
