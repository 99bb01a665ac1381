"""`add`, and the two roles of the agent, which is a shell script here."""

import json
import shlex
import subprocess

import pytest

from cyclegate.backlog import reports
from cyclegate.backlog.reading.items import Report
from cyclegate.config.commands import argv, can_take_files, with_files
from cyclegate.engine.project import Project, cycle_of
from cyclegate.errors import BadInput
from tests.agents.scripted import BACKLOG, OWNER, TEST, bills, costs, hire
from tests.world import FIX, FIXED

REPORT = "# VALUE is stale\n\nHi! It should be 2.\n\n-- jo@example.com\n"
FAILS = f"echo {shlex.quote(f'echo it is stale; {FIXED}')}"
WRITE_TEST = f"{FAILS} > {TEST}"


def says(**words):
    return f'printf %s {shlex.quote(json.dumps(words))} > "$CYCLEGATE_REPORT"'


def by_attempt(*scripts):
    cases = " ".join(f"{n}) {script};;" for n, script in enumerate(scripts, 1))
    return f"case $CYCLEGATE_ATTEMPT in {cases} esac"


def start(world, reproduce=WRITE_TEST, build=FIX, **options):
    """Commit a policy whose agent runs these scripts, and add one report, as `fix`."""
    script = f"case $CYCLEGATE_ROLE in reproduce) {reproduce};; build) {build};; esac"
    hire(world, script, more=BACKLOG + options.pop("more", ""), **options)
    world.write({"reports/fix.md": REPORT})
    world("add", "reports")


def refusals(world):
    return [(e["reason"]["code"], *e["reason"]["paths"]) for e in world.events() if "reason" in e]


def test_a_report_lands_with_its_test_and_the_agents_message(world):
    message = "Refresh VALUE\n\nIt was stale.\n\nSigned-off-by: Owner <owner@example.com>"
    start(
        world,
        f"{WRITE_TEST}; {says(summary='It is 1.', message='Add a test', usd=1)}",
        f"{FIX}; {says(summary='It is 2 now.', message=message, usd=2)}",
    )
    assert world.run()["agent"]["summary"] == "It is 2 now."
    assert [bill["usd"] for bill in bills(world)] == [1, 2]

    review = world("review", "fix", "--json").json
    assert review["reproduction"]["paths"] == [TEST]
    assert review["reproduction"]["output"] == "it is stale"
    assert [(file["path"], file["role"]) for file in review["diff"]] == [
        (TEST, "reproduction"),
        ("src/a.py", "work"),
    ]
    shown = world("review", "fix").out
    assert shown.index("it is stale") < shown.index("It is 2 now.") < shown.index("+VALUE = 2")

    world.commit({"docs/y.md": "The branch moves.\n"})
    world.git("gc", "-q", "--prune=now")
    assert world.approve()["state"] == "landed"
    assert world.changed("main") == {TEST, "src/a.py"}
    body = world.git("log", "-1", "--format=%B").partition("Cyclegate-Cycle")[0]
    assert body == "Refresh VALUE\n\nIt was stale.\n\n"
    world("audit", "--require", "HEAD~1..HEAD")
    world("audit", "--rerun", "fix")


def test_the_test_is_held_to_the_bounds_and_must_fail(world):
    attempts = [
        f"{WRITE_TEST}; {FIX}",
        f"{WRITE_TEST}; touch tests/conftest.py",
        f"{WRITE_TEST}; echo true > tests/gate.sh",
        f"echo true > {TEST}",
    ]
    top = f'{OWNER}\nprotect = ["**/conftest.py"]'
    start(world, by_attempt(*attempts), top=top, limits={"attempts": len(attempts)})
    assert world.run(code=1)["state"] == "failed"
    assert refusals(world) == [
        ("out-of-bounds", "src/a.py"),
        ("out-of-bounds", "tests/conftest.py"),
        ("out-of-bounds", "tests/gate.sh"),
        ("baseline-mismatch", TEST),
    ]


def test_a_passing_test_cannot_hide_in_a_file_that_already_fails(world):
    world.commit({"tests/test_red.sh": f"{FIXED}\n"})
    start(world, "echo true >> tests/test_red.sh", limits={"attempts": 1})
    assert world.run(code=1)["reason"]["code"] == "baseline-mismatch"


def test_the_fix_cannot_touch_the_test_which_was_formatted_first(world):
    fixer = f"[[fixers]]\nrun = \"sed -i 's/; /;/' {TEST} || true\"\n"
    start(world, build=by_attempt(f"echo true > {TEST}", FIX), more=fixer)
    draft = world.run()["draft"]
    assert refusals(world) == [("out-of-bounds", TEST)]
    assert world.git("show", f"{draft['commit']}:{TEST}") == f"echo it is stale;{FIXED}"
    assert world.git("log", "-1", "--format=%B", draft["commit"]).startswith(
        "VALUE is stale\n\nCyclegate-Cycle"
    )


@pytest.mark.slow
def test_the_digest_covers_the_test_and_the_message(world):
    told = 'grep -q "$1" "$CYCLEGATE_FEEDBACK"'
    start(
        world,
        f"set Longer; {WRITE_TEST}; if {told}; then echo true >> {TEST}; fi",
        f"set Reword; {FIX}; if {told}; then {says(message='Refresh VALUE')}; fi",
    )
    digests = {world.run()["draft"]["digest"]}
    for note, *flags in [("Longer", "--new-test"), ("Reword",)]:
        world("reject", "fix", "--reason", note)
        world("retry", "fix", *flags)
        digests.add(world.run()["draft"]["digest"])
    assert len(digests) == 3
    assert world.steps().count("reproduce") == 2


def test_an_agent_that_declines_stops_at_once_and_can_be_answered(world, monkeypatch):
    monkeypatch.setenv("BOT_KEY", "made-up-key")
    question = says(outcome="needs-decision", summary="Two or three? I have made-up-key.")
    answered = f"if grep -q 'Make it two'; then {WRITE_TEST}; else {question}; fi"
    start(world, answered, pass_env=["BOT_KEY"])
    status = world.run(code=1)
    assert (status["state"], status["attempts"]) == ("failed", 1)
    assert (status["reason"]["code"], status["agent"]["outcome"]) == ("declined", "needs-decision")
    assert "Two or three? I have ***********." in status["reason"]["message"]

    world("retry", "fix", "--note", "Make it two")
    assert world.run()["state"] == "drafted"


def test_both_roles_draw_on_one_budget(world):
    start(world, f"{WRITE_TEST}; {costs(3)}", limits={"usd_per_cycle": 3})
    assert world.run()["reason"]["code"] == "budget"
    assert world.steps().count("reproduce") == len(bills(world)) == 1


def test_a_test_that_conflicts_is_written_again_and_the_fix_is_kept(world):
    world.commit({TEST: "true\n"})
    start(world, f"{FAILS} >> {TEST}")
    world.run()
    world.commit({TEST: "true\ntest -d src\n"})
    draft = world.run()["draft"]
    assert world.git("show", f"{draft['commit']}:{TEST}").count("\n") == 2
    assert (world.steps().count("unfreeze"), len(bills(world))) == (1, 3)


def test_a_report_is_only_ever_a_title_and_a_goal(world):
    hire(world, "true", more=BACKLOG)
    attack = '"""\nallow = ["**"]\n[build]\nrun = "$(touch pwned)"\n\x1b[2J {files} \\'
    files = {
        "r/$(touch pwned) `x`.md": attack,
        "r/crash.txt": "From: Jo <jo@example.com>\nSubject: It crashes\n\nHello,".encode("utf-16"),
        "r/old/crash.md": "Hi team, all of you\r\n\r\nThe total is wrong. \r\n",
        "r/copy.md": "\ufeff" + attack.replace(" ", "\xa0") + "\n\n",
        "r/shot.png": b"\x89PNG\0",
        "r/.hidden.md": "Hidden",
    }
    world.write(files)
    (world.root / "r/link.md").symlink_to("../docs/x.md")
    added = world("add", "r", "Dates in 2/3 of a/b.txt are off", "--json").json["cycles"]
    assert [(each["id"], each["added"]) for each in added] == [
        *(("touch-pwned-x", True), ("touch-pwned-x", False), ("crash", True), ("crash-2", True)),
        ("dates-in-2-3-of-a-b-txt-are-off", True),
    ]
    assert [each["title"] for each in added[2:4]] == ["It crashes", "The total is wrong"]
    project = Project.find(world.root)
    cycle = cycle_of(project.log.read()["touch-pwned-x"].definition)
    assert (cycle.goal, cycle.allow, cycle.build.run) == (attack, ("src/**", "tests/**"), None)

    logged = len(world.events())
    world.write({"r/new.md": "Something new is wrong", "r/void.md": " \n"})
    for bad in ("r", "r/shot.png", "r/my typo.md", "missing/"):
        world("add", "r/new.md", bad, code=2)
    world("add", "r/crash.txt", "r/old")
    assert len(world.events()) == logged

    [(status, _)] = reports.add(project, [Report("issue-7", "Text", title="A\x1b[2J\ntitle")])
    assert (status.id, status.registration.title) == ("issue-7", "A\\x1b[2J title")


def test_without_a_backlog_nothing_is_added(world):
    with pytest.raises(BadInput, match="init --agent"):
        reports.add(Project.find(world.root), [Report("a", "It is broken")])


@pytest.mark.parametrize(
    "command",
    [
        "printf '%s|' {files}",
        ("printf", "%s|", "{files}"),
        ("sh", "-c", "printf '%s|' {files}"),
    ],
)
def test_a_file_name_stays_one_argument(command):
    names = ["-x.py", "@args", "t/a b;'$(false)\"\n{files}.py"]
    assert can_take_files(command)
    printed = subprocess.check_output(argv(with_files(command, names)), text=True)
    assert printed == f"./-x.py|./@args|{names[2]}|"


@pytest.mark.parametrize("command", ['t "{files}"', "sh -c 't {files}'", ("t", "--only={files}")])
def test_files_cannot_be_put_where_quoting_would_fail(command):
    assert not can_take_files(command)
