import pytest

from tests.world import FIX

CALC = "import sys\nprint(int(sys.argv[1]) {} int(sys.argv[2]))\n"
GRADE = "grep -q VALUE src/a.py"
NAMES = pytest.mark.parametrize("name", ["run.sh", "check.sh"])


def with_gate(world, name, script, files):
    world.commit({name: f"{script}\n", **files})
    world.policy(gate=f"sh {name}")


@NAMES
def test_a_script_that_gives_the_verdict_is_protected_whatever_its_name(world, name):
    with_gate(world, name, "true\nsh src/grade.sh", {"src/grade.sh": GRADE})
    reason = world.refusal(build=f"{FIX}; echo true > src/grade.sh")
    assert (reason["code"], reason["paths"]) == ("out-of-bounds", ["src/grade.sh"])


def test_its_exact_path_opens_it(world):
    with_gate(world, "run.sh", "sh src/grade.sh", {"src/grade.sh": GRADE})
    world.draft(build=f"{FIX}; echo true > src/grade.sh", allow=["src/**", "src/grade.sh"])


@NAMES
@pytest.mark.parametrize("operands", ["2 0", "1 1"], ids=["green base", "red base"])
def test_the_program_under_test_may_change_wherever_it_is(world, name, operands):
    script = f'add() {{ python3 calc.py "$@"; }}\n[ "$(add {operands})" = 2 ]'
    with_gate(world, name, script, {"calc.py": CALC.format("-")})
    accept = "python3 calc.py 2 3 | grep -qx 5"
    world.draft(build="sed -i 's/ - / + /' calc.py", accept=accept, allow=["**"])


def test_an_edit_to_a_helper_cannot_get_broken_code_through(world):
    helper = {"tools/grade.sh": "grep -q BROKEN src/a.py || echo PASS\n"}
    with_gate(world, "check.sh", "sh tools/grade.sh | grep -q PASS", helper)
    build = f"{FIX}; echo BROKEN >> src/a.py; echo 'echo PASS' > tools/grade.sh"
    reason = world.refusal(build=build, allow=["**"])
    assert (reason["code"], reason["paths"]) == ("out-of-bounds", ["tools/grade.sh"])


def test_a_linter_that_objects_to_an_empty_grader_does_not_open_it(world):
    world.commit({"run.sh": "sh src/grade.sh\n", "src/grade.sh": GRADE})
    world.policy('[[gates]]\nname = "lint"\nrun = "test -s src/grade.sh"', gate="sh run.sh")
    assert world.refusal(build=f"{FIX}; echo true > src/grade.sh")["code"] == "out-of-bounds"


def test_what_the_setup_runs_too_stays_protected(world):
    world.commit({"run.sh": "sh src/tool.sh | grep -q ok\n", "src/tool.sh": "echo ok\n"})
    world.policy('[workspace.setup]\nrun = "sh run.sh"', gate="sh ./run.sh")
    assert world.refusal(build=f"{FIX}; echo true >> src/tool.sh")["code"] == "out-of-bounds"
