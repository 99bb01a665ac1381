"""What a command finds around it: shares, the set-up, variables and secrets."""

import os
import subprocess

import pytest

from tests.programs import CYCLEGATE, need
from tests.sandbox.world import venv
from tests.world import FIX, FIXED

VENV = {".venv/pyvenv.cfg": "", ".venv/pin": "old\n", ".env": "MODE=test\n"}


def test_a_share_is_there_for_every_run_and_is_never_work(world):
    world.write(VENV)
    world.policy('[workspace]\nshare = [".venv", ".env"]', gate="grep old .venv/pin && . ./.env")
    assert world.refusal("idle", allow=["**"], build="true")["code"] == "no-change"
    assert world.changed(world.draft(allow=["**"])["commit"]) == {"src/a.py"}


def test_an_ignored_file_that_isnt_shared_is_named(world):
    world.write(VENV)
    world.policy(gate="cat .env")
    world.register()
    reason = world.run()["reason"]
    assert reason["code"] == "base-failing"
    assert "has .env, which git ignores" in reason["message"]


@pytest.mark.parametrize("sandbox", ["auto", "none"])
def test_an_editable_install_never_tests_the_owners_copy(world, sandbox):
    site = venv(world.root / ".venv")
    (site / "project.pth").write_text(f"{world.root / 'src'}\n")
    settings = f'[workspace]\nshare = [".venv"]\nsandbox = "{sandbox}"'
    world.policy(settings, gate=".venv/bin/python -c 'import a'")
    reason = world.refusal(build=f"{FIX}; echo 'raise SystemExit(1)' >> src/a.py")
    assert reason["code"] == "gate-failed"


def test_new_pins_are_never_tested_on_old_packages(world):
    world.commit({"uv.lock": "old\n"})
    world.write(VENV)
    share, gate = '[workspace]\nshare = [".venv"]\n', "cmp uv.lock .venv/pin"
    world.policy(share, gate=gate)
    world.register(allow=["uv.lock"], build="echo new > uv.lock", accept="grep new uv.lock")
    status = world.run(code=3)
    assert (status["state"], status["reason"]["code"]) == ("bounded", "setup-error")
    setup = (
        'setup = { run = "touch made; test -d .venv || { mkdir .venv; cp uv.lock .venv/pin; }" }'
    )
    world.policy(share + setup, gate=gate)
    status = world.run()
    assert (status["state"], status["attempts"], world.read(".venv/pin")) == ("drafted", 1, "old\n")


def test_what_the_setup_makes_is_not_the_work(world):
    world.policy('[workspace]\nsetup = { run = "touch made" }', gate="test -f made")
    assert "made" not in world.changed(world.draft()["commit"])


def test_only_named_variables_are_passed_and_secrets_stay_out_of_output_and_work(world):
    world.policy('[workspace]\npass_env = ["API_KEY", "MODE"]')
    env = {"API_KEY": "made-up-key-123", "MODE": "VALUE", "OTHER": "unnamed"}
    leak = 'test $CYCLEGATE_ATTEMPT = 2 || echo "$API_KEY" > src/key'
    world.register(build=f'test -z "$OTHER" && echo "$API_KEY" && {FIX} && {{ {leak}; }}')
    assert world.run(env=env)["attempts"] == 2
    assert [e["reason"]["paths"] for e in world.events() if "reason" in e] == [["src/key"]]
    stored = world.git("cat-file", "--batch-all-objects", "--batch")
    assert env["API_KEY"] not in stored + world("logs", "fix").out


def test_from_inside_a_git_hook_the_owner_is_untouched(world):
    world.register(build=f'test -z "$GIT_DIR$GIT_INDEX_FILE" && git init -q $TMPDIR/x && {FIX}')
    before = world.owners_things()
    hook = {"GIT_DIR": ".git", "GIT_INDEX_FILE": ".git/index", "GIT_WORK_TREE": "."}
    assert world.run(env=hook)["state"] == "drafted"
    assert world.owners_things() == before
    # `git commit PATH` gives its hooks an index of their own, which lacks what the owner staged.
    world.git("update-index", "--chmod=+x", "src/a.py")
    world.write({".git/partial": before[".git/index"]})
    before = world.owners_things()
    world.approve(code=1, env=hook | {"GIT_INDEX_FILE": ".git/partial"})
    assert world.owners_things() == before


def test_crons_bare_environment_and_a_subfolder(world):
    world.register()
    bare = {"PATH": "/usr/bin:/bin", "CYCLEGATE_HOME": os.environ["CYCLEGATE_HOME"]}
    subprocess.run([CYCLEGATE, "-C", world.root / "src", "run"], env=bare, cwd="/", check=True)
    assert world.status()["state"] == "drafted"


def test_a_write_to_the_owners_checkout_is_contained(world):
    need("bwrap")
    world.register(build=f"{FIX}; echo x > {world.root}/docs/x.md", attempts=1)
    before = world.owners_things()
    assert world.run(code=1)["reason"]["paths"] == ["docs/x.md"]
    assert world.owners_things() == before


def test_with_no_sandbox_such_a_write_is_reported_and_never_reverted(world):
    world.policy('[workspace]\nsandbox = "none"')
    world.draft(build=f"{FIX}; echo x > {world.root}/docs/x.md")
    status = world.status()
    assert (status["sandbox"], world.read("docs/x.md")) == ("none", "x\n")
    assert "docs/x.md" in status["notes"][0]


def test_a_child_that_the_build_left_cannot_edit_the_draft(world):
    late = "(trap '' TERM; sleep 0.5; echo late > src/a.py) &"
    draft = world.draft(build=f"{FIX}; {late}", accept=f"test -f src/late || sleep 0.7; {FIXED}")
    assert world.git("show", f"{draft['commit']}:src/a.py") == "VALUE = 2"
