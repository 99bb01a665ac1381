import subprocess

import pytest

from cyclegate.engine.project import Project
from cyclegate.errors import BadInput, Refused
from cyclegate.review.approval import approve
from tests.audit import scene
from tests.audit.scene import clone, codes, rewrite_log
from tests.programs import need
from tests.world import toml

RECORDS = [
    {"path": "CHANGELOG.md", "append": "- Fixed.\n"},
    {"path": "docs/made.txt", "run": "echo made"},
    {"path": "docs/items.json", "upsert": {"id": "a"}},
]


@pytest.fixture(autouse=True)
def no_agent(monkeypatch):
    need("ssh-keygen")
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)


def key(world, name, passphrase=""):
    path = world.root / ".git" / name
    if not path.exists():
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", passphrase, "-f", path], check=True)
    return path


def trust(world, *names):
    lines = [key(world, name).with_suffix(".pub").read_text() for name in names]
    world.policy(f"[approvals]\nkeys = {toml(lines)}")


def sign(path, words, namespace="cyclegate-approval"):
    command = ["ssh-keygen", "-Y", "sign", "-n", namespace, "-f", path]
    return subprocess.run(command, input=f"{words}\n", text=True, capture_output=True).stdout


def _drafted(world):
    world.commit({"CHANGELOG.md": "# Changes\n", "src/long.txt": scene.LINES})
    trust(world, "owner")
    world.write({"tests/frozen.sh": "grep -q 'VALUE = 2' src/a.py\n"})
    world.draft(
        build="echo 'VALUE = 2' > src/a.py; echo '- By the work.' >> CHANGELOG.md",
        allow=["src/**", "CHANGELOG.md"],
        accept="sh tests/frozen.sh",
        acceptance={"files": ["tests/frozen.sh"]},
        records=RECORDS,
    )


@pytest.fixture
def drafted(tmp_path_factory, pinned_environment):
    return scene.copy_of(_drafted, tmp_path_factory)


def say_yes(world, **options):
    project = Project.find(world.root)
    return approve(project, "fix", project.log.read()["fix"].draft.digest, **options)


def test_only_a_listed_key_over_this_digest_approves(drafted):
    digest, owner = drafted.status()["draft"]["digest"], key(drafted, "owner")
    for options in (
        {},
        {"key": key(drafted, "stranger")},
        {"signature": sign(owner, f"approve fix {'0' * 64}")},
        {"signature": sign(owner, f"approve other {digest}")},
        {"signature": sign(owner, f"approve fix {digest}", "git")},
    ):
        with pytest.raises(Refused) as refusal:
            say_yes(drafted, **options)
        assert refusal.value.code == "bad-signature"
    with pytest.raises(BadInput):
        say_yes(drafted, key=drafted.root / "absent")
    assert drafted.steps()[-1] == "draft"
    made = sign(owner, f"approve fix {digest}").encode()
    assert drafted.approve("fix", "--signature", "-", stdin=made)["state"] == "landed"
    assert codes(drafted) == []


def test_gits_key_signs_the_approval_and_the_commit_and_outlives_its_listing(drafted):
    owner = key(drafted, "owner")
    allowed = drafted.root / ".git/allowed"
    allowed.write_text(f"owner@example.com {owner.with_suffix('.pub').read_text()}")
    settings = {"user.signingkey": owner, "gpg.format": "ssh", "commit.gpgsign": "true"}
    for name, value in (settings | {"gpg.ssh.allowedSignersFile": allowed}).items():
        drafted.git("config", name, value)
    drafted.approve("fix", "--no-wait")
    assert drafted.run()["state"] == "landed"
    assert drafted.git("log", "-1", "--format=%G?") == "G"
    trust(drafted, "successor")
    listing = subprocess.run(["ssh-keygen", "-lf", owner], text=True, capture_output=True).stdout
    answer = clone(drafted, "--bare")("audit", "--json").json
    assert (answer["signers"], answer["notes"]) == ({listing.split()[1]: 1}, [])


def test_a_key_with_a_passphrase_leaves_the_landing_to_approve(drafted, tmp_path, monkeypatch):
    settings = {"gpg.format": "ssh", "commit.gpgsign": "true"}
    for name, value in (settings | {"user.signingkey": key(drafted, "locked", "secret")}).items():
        drafted.git("config", name, value)
    before = drafted.head
    drafted.approve("fix", "--no-wait", "--key", key(drafted, "owner"))
    assert (drafted.run(code=3)["state"], drafted.head) == ("approved", before)
    person = tmp_path / "person"
    person.write_text("#!/bin/sh\necho secret\n")
    person.chmod(0o755)
    present = {"SSH_ASKPASS": str(person), "SSH_ASKPASS_REQUIRE": "force"}
    assert drafted.approve(env=present)["state"] == "landed"
    assert "BEGIN SSH SIGNATURE" in drafted.git("cat-file", "commit", "HEAD")


def test_the_agent_signs(drafted, tmp_path_factory, monkeypatch):
    socket = tmp_path_factory.mktemp("a") / "s"
    with subprocess.Popen([need("ssh-agent"), "-Da", socket], stdout=subprocess.PIPE) as agent:
        try:
            agent.stdout.readline()
            monkeypatch.setenv("SSH_AUTH_SOCK", str(socket))
            held = [key(drafted, "stranger"), key(drafted, "owner")]
            subprocess.run(["ssh-add", "-q", *held], check=True)
            assert say_yes(drafted, wait=False).approval.signature
        finally:
            agent.terminate()


def test_an_approval_by_a_key_since_removed_does_not_land(drafted):
    say_yes(drafted, key=key(drafted, "owner"), wait=False)
    trust(drafted, "successor")
    assert drafted.run()["state"] == "drafted"
    assert say_yes(drafted, key=key(drafted, "successor")).state == "landed"
    assert codes(drafted) == []


def test_an_approval_from_before_keys_were_required_does_not_land(world):
    world.draft()
    with pytest.raises(BadInput):
        say_yes(world, key=key(world, "owner"))
    say_yes(world, wait=False, to_branch="pr")
    trust(world, "owner")
    assert world.run()["state"] == "drafted"
    assert world.git("branch", "--list", "pr") == ""


def test_a_signature_survives_a_squash(drafted):
    say_yes(drafted, key=key(drafted, "owner"), to_branch="pr")
    drafted.git("clean", "-fdq")
    drafted.commit({"docs/x.md": "moved on\n"})
    drafted.git("merge", "-q", "--squash", "pr")
    drafted.git("commit", "-q", "--no-edit")
    drafted.git("branch", "-D", "pr")
    found = scene.report(clone(drafted), "main~..main")
    assert ([each.code for each in found.remarks], found.signed.total()) == (["same-change"], 1)


def forge(world, *, files=None, **approval):
    """Land with a log that is rewritten to fit, as anybody who may push could."""
    say_yes(world, key=key(world, "owner"))
    events, text = world.events(), scene.message(world, "HEAD")
    if files:
        world.write(files)
        world.git("add", *files)
    tree = world.git("write-tree")
    for event in events:
        if event["step"] in ("stage", "verify", "draft"):
            event.get("draft", event)["tree"] = tree
        elif event["step"] == "approve":
            event["approval"] |= approval
    anchor = rewrite_log(world, lambda _: events[:-2], relink=True)
    landed = scene.commit(world, tree, ["HEAD~"], f"{text.rpartition(' ')[0]} {anchor}\n")
    ending = [event | {"commit": landed} for event in events[-2:]]
    rewrite_log(world, lambda kept: kept + ending, relink=True)
    world.git("reset", "-q", "--hard", landed)


def test_a_missing_signature(drafted):
    forge(drafted, signature=None)
    assert codes(drafted) == ["bad-signature"]


def test_a_strangers_signature(drafted):
    words = f"approve fix {drafted.status()['draft']['digest']}"
    forge(drafted, signature=sign(key(drafted, "stranger"), words))
    assert codes(drafted) == ["bad-signature"]


@pytest.mark.parametrize(
    "path", ["src/a.py", "docs/made.txt", "docs/items.json", "cycles/fix.toml"]
)
def test_a_real_signature_beside_another_tree(drafted, path):
    forge(drafted, files={path: "[]\n"})
    assert codes(drafted) == ["bad-signature"]
