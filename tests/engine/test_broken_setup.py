"""Whose fault it is when `setup` fails."""

import pytest

from tests.agents.scripted import waits
from tests.world import FIX, toml

TYPO = f"{FIX}; echo reqeusts > src/requirements.txt"
INSTALL = "! grep reqeusts src/requirements.txt && mkdir -p .venv"
STORED = {"inputs": "src/requirements.txt", "outputs": ".venv"}


def use_setup(world, run, more="", **keys):
    world.commit({"src/requirements.txt": "six\n"})
    table = toml({"run": run, **keys})
    world.policy(f'{more}[workspace]\nsandbox = "none"\nsetup = {table}')


@pytest.mark.parametrize(
    ("keys", "more"), [(STORED, ""), ({}, '[[fixers]]\nrun = "true"\n')], ids=["stored", "in-place"]
)
def test_a_typo_goes_back_to_the_builder_with_the_output(world, keys, more):
    use_setup(world, INSTALL, more, **keys)
    mend = f'grep -qx reqeusts "$CYCLEGATE_FEEDBACK" && {FIX} && exit'
    world.draft(build=f"{mend}; {TYPO}", attempts=2)
    [refusal] = [event["reason"] for event in world.events() if event["step"] == "refuse"]
    assert refusal["code"] == "build-failed"


def test_a_typo_drops_only_its_round(world):
    use_setup(world, INSTALL, **STORED)
    world.draft(build=f"{FIX}; [ $CYCLEGATE_ROUND = 2 ] || {{ {TYPO}; }}", rounds=2)


def test_a_broken_machine_uses_no_attempt_although_the_bases_packages_are_stored(world, tmp_path):
    down = tmp_path / "down"
    use_setup(world, f"! test -e {down} && mkdir .venv", **STORED)
    world.register(build=f"{FIX}; echo idna > src/requirements.txt; touch {down}")
    assert waits(world.run(code=3)) == ("bounded", 1, "setup-error")
    down.unlink()
    status = world.run()
    assert (status["state"], status["attempts"]) == ("drafted", 1)


@pytest.mark.parametrize(
    "failure",
    ["echo 'HTTP error 503 while getting idna'; false", "! mkdir {tmp}/once"],
    ids=["outage", "once"],
)
def test_a_registry_that_fails_only_for_the_new_package_is_not_the_works_fault(
    world, tmp_path, failure
):
    run = f"mkdir .venv; grep -q six src/requirements.txt || {{ {failure.format(tmp=tmp_path)}; }}"
    use_setup(world, run, network="registry.example", **STORED)
    world.register(build=f"{FIX}; echo idna > src/requirements.txt")
    assert waits(world.run(code=3)) == ("bounded", 1, "setup-error")
