import pytest

from cyclegate.backlog import proposals, registration
from cyclegate.backlog.dry_run import dry_run
from cyclegate.config import limits
from cyclegate.engine.project import Project
from cyclegate.errors import Refused
from tests.agents.scripted import AGENT, hire
from tests.world import FIX, FIXED

OPEN = '[proposals]\nallow = ["**"]\nacceptance = [["sh"]]\n'
FROZEN = {"accept": "sh tests/t.sh", "acceptance": {"files": ["tests/t.sh"]}}


def propose(world, name="fix", branch=None, **keys):
    path = world.root / world.describe(name, **{"build": None, "accept": "sh tests/t.sh", **keys})
    return proposals.propose(Project.find(world.root), registration.from_file(path), branch)


def test_a_proposal_waits_and_is_registered_as_it_was_frozen(world):
    world.write({"tests/t.sh": FIXED})
    file = world.describe(**FROZEN)
    status = world("propose", file, "--json").json
    assert status["state"] == "proposed"
    assert any(FIX in each for each in status["objections"])
    assert world("propose", file, "--json").json == status
    assert world.run()["state"] == "proposed"
    assert world.steps() == ["propose"]

    world.write({"tests/t.sh": "true"})
    world.describe(build="echo BROKEN > src/a.py", **FROZEN)
    for command in ("propose", "register"):
        assert world(command, file, "--json", code=1).json["error"]["code"] == "wrong-state"
    assert FIX in world("register", "fix").err
    commit = world.run()["draft"]["commit"]
    assert world.git("show", f"{commit}:tests/t.sh") == FIXED
    assert world.git("show", f"{commit}:src/a.py") == "VALUE = 2"
    world("register", "fix", code=1)
    world("register", "nothing", code=2)


def test_nothing_of_a_waiting_proposal_runs(world, tmp_path):
    world.policy('[workspace]\nsandbox = "none"')
    propose(world, accept=f"touch {tmp_path}/ran")
    with pytest.raises(Refused):
        dry_run(Project.find(world.root), "fix")
    world("submit", "fix", code=1)
    assert "retry" not in world("reject", "fix", "--reason", "No").out
    world("retry", "fix", code=1)
    world("register", "fix", code=1)
    world("run")
    assert world.steps() == ["propose", "reject"]
    assert not (tmp_path / "ran").exists()


def test_a_proposal_meets_the_policy_again_when_it_is_registered(world):
    propose(world, build=FIX)
    world.policy('[limits]\nprograms = ["python3"]')
    world("register", "fix", code=2)
    assert world.steps() == ["propose"]


def test_frozen_files_that_would_be_out_of_bounds_keep_it_proposed(world):
    world.commit({"skills/a/x": "", "conftest.py": "", "cycles/owners.toml": "# The owner's"})
    world.policy(OPEN, top='protect = ["**/conftest.py"]\nfixed = ["skills"]')
    assert propose(
        world, "same", acceptance={"files": ["conftest.py", "tests/gate.sh"]}
    ).definition.preapproved
    changed = ["conftest.py", "tests/gate.sh", "gates/policy.toml", "skills/b/x", "a/.gitignore"]
    world.write(dict.fromkeys([*changed, ".env"], "changed"))
    (world.root / "tests/link").symlink_to("gate.sh")
    for number, path in enumerate([*changed, ".env", "tests/link"]):
        status = propose(world, f"p{number}", acceptance={"files": [path]})
        assert (status.state, len(status.definition.objections)) == ("proposed", 1), path
    assert propose(world, "owners").state == "proposed"


def test_a_branch_cant_pre_approve_itself(world, tmp_path):
    world.git("switch", "-qc", "mine")
    wrapper = f'[workspace]\nsandbox = ["touch", "{tmp_path}/ran"]\n'
    hire(world, "true", more=f'{wrapper}{OPEN}agents = ["bot"]')
    file = world.describe(build=AGENT, accept="sh tests/t.sh")
    assert len(world("propose", file, "--json").json["objections"]) == 1
    assert not (tmp_path / "ran").exists()
    world.git("switch", "-q", "main")
    assert propose(world, "named", branch="mine").state == "proposed"
    proposals.accept(Project.find(world.root), "named")
    assert propose(world, "later", branch="mine").state == "registered"


def test_proposals_cant_flood_the_log(world, monkeypatch):
    monkeypatch.setattr(limits, "OPEN_PROPOSALS", 2)
    world.policy(OPEN)
    assert propose(world, "a").state == "registered"
    assert propose(world, "b", build=FIX).state == "proposed"
    with pytest.raises(Refused, match="undecided"):
        propose(world, "c")
    world("reject", "b", "--reason", "No")
    assert propose(world, "c").state == "registered"


def test_register_refuses_an_unknown_agent_and_foretells_the_ceiling(world):
    file = world.describe(build=AGENT)
    world("register", file, code=2)
    hire(world, "true", more="[autonomy]\nceiling = 9")
    assert "autonomy.ceiling" in world("register", file, code=2).err
    hire(world, "true", top="")
    assert "can't build unattended" in world("register", file, code=0).err
