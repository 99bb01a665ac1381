import os
import subprocess

import msgspec
import pytest

from cyclegate.errors import Refused
from cyclegate.onboarding.demo import Demo
from cyclegate.trust.reasons import Code
from tests.programs import cyclegate
from tests.world import World


@pytest.mark.slow
def test_the_printed_commands_land_the_draft_with_no_identity_and_a_bare_path(tmp_path):
    (tmp_path / ".gitconfig").write_text("[commit]\ngpgsign = true\n")
    bare = {"HOME": str(tmp_path), "PATH": os.defpath, "TMPDIR": str(tmp_path / "it's here")}
    os.mkdir(bare["TMPDIR"])
    lines = cyclegate("demo", env=bare, code=0).out.splitlines()
    [root] = (tmp_path / "it's here").glob("cyclegate-demo-*")
    world = World(root)
    cycles = world("status", "--json").json["cycles"]
    assert [(each["state"], (each["reason"] or {}).get("code")) for each in cycles] == [
        ("drafted", None),
        ("failed", "out-of-bounds"),
        ("failed", "staged-check-failed"),
        ("drafted", None),
        ("failed", "declined"),
    ]
    assert '"""' in world.git("show", f"{cycles[3]['draft']['commit']}:shop/labels.py")
    for command in (lines[-3], lines[-1]):
        assert world.git("rev-list", "--count", "main") == "1"
        subprocess.run(command, shell=True, env=os.environ | bare, check=True)
    assert "shop/prices.py" in world.changed("main")


def test_a_folder_that_holds_anything_is_left_alone(tmp_path):
    (tmp_path / "mine").touch()
    for folder in (tmp_path, tmp_path / "mine", tmp_path / "mine/below"):
        assert cyclegate("demo", folder, "--json", code=2).json["error"]["code"] == "bad-input"
    assert os.listdir(tmp_path) == ["mine"]


def test_it_fails_if_a_cycle_does_not_end_as_its_story_says(tmp_path):
    demo = Demo(tmp_path)
    scene = msgspec.structs.replace(demo.script.scenes[1], refusal=Code.GATE_FAILED)
    demo.script = msgspec.structs.replace(demo.script, scenes=(scene,))
    with pytest.raises(Refused):
        list(demo.play())
