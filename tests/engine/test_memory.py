"""Which runs are saved by what the driver remembers, and which never are."""

import shutil

import pytest

from cyclegate.git.repository import Repository
from tests.programs import need

# Each line of tests/suite.txt is a test's name and its shell command. `select` may narrow them.
RUNNER = """\
{select}
echo '<testsuite>' > "$CYCLEGATE_REPORT"
while read -r name command; do
    case $name in ${{only:-*}}-* | always | service) ;; *) continue ;; esac
    sh -c "$command" && ending= || {{ ending='<failure/>'; code=1; }}
    echo "<testcase classname='suite' name='$name'>$ending</testcase>" >> "$CYCLEGATE_REPORT"
done < tests/suite.txt
echo '</testsuite>' >> "$CYCLEGATE_REPORT"
exit ${{code:-0}}
"""
SUITE = "a-one true\na-two true\nb-one true\nb-two true\n"


class Suite:
    """A JUnit gate that counts its runs, which takes a policy with no sandbox."""

    def __init__(self, world, *, select="", tests=SUITE, more=""):
        self.world, self.tally = world, world.root.parent / "tally"
        self.tally.touch()
        runner = RUNNER.format(select=f"echo $CYCLEGATE_ATTEMPT >> {self.tally}; {select}")
        world.commit({"tests/gate.sh": runner, "tests/suite.txt": tests})
        self.configure(more)

    def configure(self, more):
        self.world.policy(f'junit = true\n[workspace]\nsandbox = "none"\n{more}')

    def runs(self):
        """Count the runs without the work and with it, since the last call."""
        attempts = self.tally.read_text().split()
        self.tally.write_text("")
        return attempts.count("0"), len(attempts) - attempts.count("0")


def adding(name, also="true"):
    build = f"touch src/{name}; {also}"
    return {"build": build, "accept": f"test -e src/{name}", "allow": ["src", "tests/suite.txt"]}


def dropping(name, test):
    return adding(name, f"sed -i /{test}/d tests/suite.txt")


@pytest.mark.slow
def test_a_base_runs_once_and_a_verified_tree_supplies_the_next(world):
    suite = Suite(world, more='pass_env = ["FLAVOUR"]')
    world.draft("a", **adding("a"))
    assert suite.runs() == (1, 2)
    world.draft("b", **adding("b"))
    assert suite.runs() == (0, 2)
    world.approve("a")
    world.approve("b")
    assert suite.runs() == (0, 0)  # The second run of b was made on top of a.

    assert world.refusal("c", **dropping("c", "b-two"))["code"] == "gate-failed"
    # The old tests pass, and then the work's don't. Only a new run on the base counts against it.
    assert suite.runs() == (1, 2)
    world("audit", "--rerun", "b")
    assert suite.runs() == (0, 1)

    world.register("d", **adding("d"))
    assert world.run("d", env={"FLAVOUR": "new"})["state"] == "drafted"
    assert suite.runs() == (1, 2)
    world("withdraw", "d")  # Otherwise its tree would be a second base, in the line.
    shutil.rmtree(Repository.find(world.root).state / "runs")
    world.draft("e", **adding("e"))
    assert suite.runs() == (1, 2)


@pytest.mark.slow
def test_a_kept_pass_never_blames_the_work_and_a_failure_is_never_kept(world, tmp_path):
    outage = tmp_path / "outage"
    suite = Suite(world, tests=f"{SUITE}service test ! -e {outage}\n")
    world.draft("a", **adding("a"))
    outage.touch()
    world.register("b", **adding("b"))
    suite.runs()
    for _ in range(2):
        assert world.run("b")["reason"]["code"] == "base-failing"
        assert suite.runs() == (2, 1)
    outage.unlink()
    assert world.run("b")["state"] == "drafted"
    assert suite.runs() == (1, 2)


@pytest.mark.parametrize(
    ("variable", "more"),
    [("CYCLEGATE_CHANGED", ""), ('CYCLEGATE_"CHANGED"', 'pass_env = ["CYCLEGATE_CHANGED"]')],
    ids=["named", "declared"],
)
@pytest.mark.slow
def test_a_run_that_got_the_changed_paths_holds_for_no_other_change(world, variable, more):
    select = f"""only=$(sed -n 's,^src/,,p' "$(printenv {variable})"); : ${{only:=none}}"""
    Suite(world, select=select, tests="always true\nb-one true\nb-two true\n", more=more)
    world.draft("a", **adding("a"))
    world.approve("a")
    assert "suite.b-two" in world.refusal("b", **dropping("b", "b-two"))["message"]


@pytest.mark.slow
def test_a_runner_that_selects_tests_through_git_is_not_held_to_another_changes_list(world):
    select = "only=$(git diff --cached --name-only | sed -n 's,^src/,,p'); : ${only:=none}"
    # The lists differ in length, so they can't pass for the same tests under new ids.
    Suite(world, select=select, tests=f"{SUITE}a-three true\nalways true\n")
    world.draft("a", **adding("a"))
    world.approve("a")
    world.draft("b", **adding("b"))


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_no_command_can_read_or_write_what_is_kept(world, sandbox):
    need("bwrap")
    kept = Repository.find(world.root).state / "runs"
    kept.mkdir(parents=True)
    (kept / "decoy").write_text("decoy")
    world.policy(f'[workspace]\nsandbox = "{sandbox}"')
    tries = f"cat {kept}/decoy > src/seen; echo forged > {kept}/decoy; touch {kept}/new; true"
    draft = world.draft("a", **adding("a", tries))
    assert world.git("show", f"{draft['commit']}:src/seen") == ""
    assert (kept / "decoy").read_text() == "decoy" and not (kept / "new").exists()


@pytest.mark.slow
def test_controls_run_once_for_a_digest_and_again_when_they_change(world):
    lines = "".join(f"LINE_{n} = {n}\n" for n in range(20))
    world.commit({"src/a.py": lines})
    suite = Suite(world)
    world.draft(
        build="sed -i 's/= 10$/= 0/; s/= 19$/= 0/' src/a.py", accept="grep -q '10 = 0' src/a.py"
    )

    def shown():
        found = world("review", "fix", "--json").json["controls"]
        return [part["hunk"]["new_start"] for part in found["search"]["unwitnessed"]], found[
            "ran_on"
        ]

    base = world.head
    assert (suite.runs(), shown()) == ((1, 3), ([20], None))
    world.commit({"src/a.py": f"# A new first line.\n{lines}"})
    world.run()
    assert (suite.runs(), shown()) == ((1, 2), ([21], base))
    suite.configure("[controls]\nbudget = 100")
    assert world.approve()["state"] == "landed"
    assert (suite.runs(), shown()) == ((1, 2), ([21], None))
