import os
import subprocess

from cyclegate.engine.project import Project
from cyclegate.onboarding.diagnoses import protected
from tests.programs import need
from tests.world import FIX, FIXED


def test_the_work_cannot_edit_what_judges_it(world):
    scripts = [f"tools/{name}.sh" for name in ("setup", "fix", "record")]
    package = '{"scripts": {"test": "true"}}'
    world.commit(dict.fromkeys([*scripts, "tools/data"], "true\n") | {"package.json": package})
    world.commit({"tests/accept.sh": FIXED})
    more = """files = "tools/data"
        [workspace.setup]
        run = "sh tools/setup.sh || npm test"
        [[fixers]]
        run = "cd tools && sh fix.sh"
    """
    world.policy(more, gate="/usr/bin/env -u X timeout -s KILL 60 sh tests/gate.sh")
    judges = {*scripts, "tools/data", "tests/gate.sh", "tests/accept.sh", "package.json"}
    reason = world.refusal(
        allow=["**"],
        accept="sh tests/accept.sh",
        build=f"{FIX}; for f in {' '.join(judges)}; do echo > $f; done",
        records=[{"path": "out", "run": "sh tools/record.sh"}],
    )
    assert (reason["code"], set(reason["paths"])) == ("out-of-bounds", judges)


def test_the_scripts_of_a_service_are_off_limits(world):
    """No mutant may run this test: services need bubblewrap, which can't start in a sandbox."""
    need("bwrap")
    scripts = {"src/ready.sh", "src/serve.sh"}
    world.commit(dict.fromkeys(scripts, "true\n"))
    world.policy("""
        [[services]]
        name = "db"
        run = "true || sh src/serve.sh; sleep 60"
        ready = "sh src/ready.sh"
    """)
    reason = world.refusal(build=f"{FIX}; echo | tee {' '.join(scripts)}")
    assert (reason["code"], set(reason["paths"])) == ("out-of-bounds", scripts)


def test_input_may_change_and_the_review_points_it_out(world):
    world.commit({"tests/test_a.sh": "", "bin/accept.sh": "false"})
    world.policy(gate="grep -q VALUE src/a.py")
    build = f"{FIX}; echo true | tee bin/accept.sh tests/test_a.sh; touch src/A.py src/aux.py"
    accept = "sh bin/accept.sh && cat ./tests/test_a.sh src/a.py"
    world.draft(allow=["**"], build=build, accept=accept)
    found = {c["kind"]: c["paths"] for c in world("review", "fix", "--json").json["second_look"]}
    assert found == {
        "criterion": ["bin/accept.sh", "tests/test_a.sh"],
        "named": ["src/a.py"],
        "tests": ["tests/test_a.sh"],
        "names": ["src/aux.py"],
        "twins": ["src/A.py"],
    }


def test_doctor_lists_what_is_protected_and_warns_where_it_cannot_tell(world):
    def diagnose(more):
        world.policy(more, gate="sh tests/gate.sh && $TOOL")
        return list(protected(Project.find(world.root), world.head))

    listing, doubt = diagnose("")
    assert "tests/gate.sh" in listing.message
    assert doubt.level == "warning"
    [listing] = diagnose('files = ["tools/**"]')
    assert "tools/**" in listing.message


def test_a_thousand_nested_folders_are_refused_by_a_limit(world):
    deep = "src" + "/d" * 1000
    reason = world.refusal(build=f"{FIX}; mkdir -p {deep}; touch {deep}/f")
    # Without bubblewrap the folders stay in the workspace, and are too deep for pytest to delete.
    subprocess.run(["rm", "-rf", os.environ["CYCLEGATE_HOME"]], check=True)
    assert (reason["code"], reason["paths"]) == ("out-of-bounds", ["src"])
    assert "256" in reason["message"]
