"""A machine on which neither bubblewrap nor Landlock works."""

import os

import pytest

from tests.programs import cyclegate
from tests.sandbox.world import script, write
from tests.world import FIX, World


@pytest.fixture
def world(tmp_path):
    return World.create(tmp_path / "repo")


@pytest.fixture
def bare_machine(tmp_path):
    script(tmp_path / "bin/bwrap", "echo 'bwrap: No permissions to create a namespace' >&2; exit 1")
    write(tmp_path / "lib/sitecustomize.py", "import landlockpy; landlockpy.abi_version = int")
    return {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "PYTHONPATH": str(tmp_path / "lib")}


@pytest.mark.slow
def test_nothing_runs_until_the_policy_says_none(world, bare_machine):
    world.write({"docs/x.md": "An unsaved edit\n"})
    world.register(build=f"git -C {world.root} checkout docs; {FIX}")
    status = world.run(code=3, env=bare_machine)
    assert (status["attempts"], status["reason"]["code"]) == (0, "setup-error")
    assert all(way in status["reason"]["message"] for way in ("bubblewrap", 'sandbox = "none"'))
    world("doctor", code=3, env=bare_machine)
    assert world.read("docs/x.md") == "An unsaved edit\n"

    world.policy('[workspace]\nsandbox = "none"')
    assert world.run(env=bare_machine)["state"] == "drafted"


@pytest.mark.slow
def test_the_demo_runs_and_says_what_is_missing(tmp_path, bare_machine):
    ran = cyclegate("demo", tmp_path / "demo", "--json", env=bare_machine, code=0)
    assert {cycle["sandbox"] for cycle in ran.json["cycles"]} == {"none"}
    assert "No permissions to create a namespace" in ran.err
