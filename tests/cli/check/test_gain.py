import json
import os
import resource
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.programs import CYCLEGATE, cyclegate
from tests.world import NO_CONTROLS

ARMS = ("--baseline", "old", "--candidate", "new")
ROWS = [
    {"arm": arm, "task": "t", "trial": trial, "score": trial < wins, "cost": 0.5}
    for arm, wins in (("old", 4), ("new", 9))
    for trial in range(10)
]


@pytest.fixture
def trials(tmp_path):
    path = tmp_path / "trials.jsonl"
    path.write_text("\n".join(map(json.dumps, ROWS)))
    return path


def test_the_report_is_the_json_result(trials, tmp_path):
    env = {"CYCLEGATE_REPORT": str(tmp_path / "report"), "CYCLEGATE_ATTEMPT": "0"}
    result = cyclegate("check", "gain", trials, *ARMS, "--json", env=env, code=0).json
    assert result == json.loads((tmp_path / "report").read_text())
    assert (result["verdict"], result["findings"], result["k"]) == ("pass", [], 1)
    assert (round(result["p_value"], 4), result["counts"]["candidate"]["cost"]) == (0.0286, 5)


def test_a_second_attempt_must_clear_a_higher_bar(trials):
    ran = cyclegate("check", "gain", trials, *ARMS, env={"CYCLEGATE_ATTEMPT": "2"}, code=1)
    assert ran.out.startswith("fail") and "K = 2" in ran.out and "this task only" in ran.out


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_spreadsheet_gives_the_same_result(trials, encoding):
    rows = [f"{r['arm']};t;{r['trial']};{str(r['score']).upper()};0,50 €" for r in ROWS]
    sheet = "\r\n".join(["Résultats", "", "Arm;Task;Trial;Score;Cost", *rows, ";;;;"])
    exported = cyclegate("check", "gain", "-", *ARMS, stdin=sheet.encode(encoding), code=0)
    assert exported.out == cyclegate("check", "gain", trials, *ARMS).out


@pytest.mark.parametrize(("candidate", "attempt"), [("best", "1"), ("old", "1"), ("new", "x")])
def test_bad_usage_exits_2(trials, candidate, attempt):
    options = ("--baseline", "old", "--candidate", candidate, "--json")
    ran = cyclegate("check", "gain", trials, *options, env={"CYCLEGATE_ATTEMPT": attempt}, code=2)
    assert ran.json["error"]["code"] == "bad-input"


@pytest.mark.parametrize(
    "options",
    [
        (),
        ("x.csv",),
        ("x.csv", "--run", "true"),
        ("--run", "true"),
        ("--run", "true", "--base", "nowhere"),
        ("--run", "true", "--base", "HEAD", "--harness", ".."),
    ],
)
def test_a_run_needs_a_command_and_a_base(world, options):
    world("check", "gain", *options, code=2)


def test_running_out_of_memory_is_one_sentence(trials, tmp_path):
    def capped(path):
        def cap():
            resource.setrlimit(resource.RLIMIT_AS, (250 << 20, 250 << 20))

        command = [CYCLEGATE, "check", "gain", path, *ARMS]
        return subprocess.run(command, preexec_fn=cap, capture_output=True, text=True, timeout=120)

    large = tmp_path / "large.csv"
    large.write_text("arm,task,score\n" + "old,t1,10\nnew,t1,11\n" * 1_000_000)
    assert capped(trials).returncode == 0
    done = capped(large)
    assert (done.returncode, len(done.stderr.splitlines())) == (3, 1), done.stderr


SCORE = "cut -d= -f2 src/a.py"


def measure(world, command, *options, code):
    arguments = ("--run", command, "--base", "HEAD", "--trials", "6", "--json", *options)
    return world("check", "gain", *arguments, code=code).json


def test_a_run_times_the_base_and_the_work_in_turns(world, tmp_path):
    order = tmp_path / "order"
    world.commit({"src/job.sh": f"echo base >> {order}; sleep 0.2"})
    world.write({"src/job.sh": f"echo work >> {order}", "new.sh": ". src/job.sh; touch litter"})
    before = world.owners_things()
    result = measure(world, "sh new.sh", "--min-gain", "20%", code=0)
    assert result["lower_is_better"] and result["counts"]["baseline"]["trials"] == 6
    arms = order.read_text().split()
    assert [sorted(arms[at : at + 2]) for at in range(0, len(arms), 2)] == [["base", "work"]] * 7
    assert world.owners_things() == before and not (world.root / "litter").exists()


def test_a_run_reads_a_printed_score(world):
    world.write({"src/a.py": "VALUE = 3\n"})
    assert measure(world, f"echo hello; {SCORE}", "--printed", code=0)["effect"] == 2
    assert measure(world, SCORE, "--printed", "--lower-is-better", code=1)["effect"] == -2


@pytest.mark.parametrize(
    ("command", "verdict"),
    [
        (f"{SCORE}; grep -q 1 src/a.py", "fail"),
        (f"{SCORE} | sed s/3/inf/", "fail"),
        (f"{SCORE}; grep -q 3 src/a.py", "unscorable"),
    ],
)
def test_a_run_that_fails_has_no_score(world, command, verdict):
    world.write({"src/a.py": "VALUE = 3\n"})
    assert measure(world, command, "--printed", code=1)["verdict"] == verdict


def test_both_arms_get_the_harness_and_the_installed_packages(world, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "score").write_text("1")
    (world.root / "bench").symlink_to(outside)
    world.commit()
    (world.root / "bench").unlink()
    world.write({"bench/score": "5", ".venv/pyvenv.cfg": "", "build/made": ""})
    command = "test -f .venv/pyvenv.cfg && test ! -e build && cat bench/score"
    assert measure(world, command, "--printed", "--harness", "bench/score", code=1)["effect"] == 0
    assert (outside / "score").read_text() == "1"


def install_editable(world):
    """Install `src` in an ignored environment, as `pip install -e` does."""
    venv.create(world.root / ".venv", symlinks=True)
    [site] = world.root.glob(".venv/lib/*/site-packages")
    (site / "project.pth").write_text(f"{world.root}/src\n")


PRINT_VALUE = "-c 'import a; print(a.VALUE)'"


@pytest.mark.parametrize("way", ["editable", "on PATH", "PYTHONPATH", "linked package"])
def test_the_base_never_runs_the_works_code(world, monkeypatch, way):
    world.commit({".gitignore": ".venv\nnode_modules\n__pycache__\n"})
    world.write({"src/a.py": "VALUE = 3\n", "node_modules/.keep": ""})
    (world.root / "node_modules/project").symlink_to("../src")
    install_editable(world)
    command = {
        "editable": f".venv/bin/python {PRINT_VALUE}",
        "on PATH": f"python {PRINT_VALUE}",
        "PYTHONPATH": f"{sys.executable} -S {PRINT_VALUE}",
        "linked package": "cut -d= -f2 node_modules/project/a.py",
    }[way]
    monkeypatch.setenv("PATH", f"{world.root}/.venv/bin", prepend=":")
    if way == "PYTHONPATH":
        monkeypatch.setenv("PYTHONPATH", f"{world.root}/src")
    assert measure(world, command, "--printed", "--trials", 3, code=0)["effect"] == 2


def test_an_editable_install_that_cannot_be_redirected_is_refused(world):
    install_editable(world)
    result = measure(world, f"{world.root}/.venv/bin/python {PRINT_VALUE}", "--printed", code=3)
    assert result["error"]["code"] == "setup-error"


@pytest.mark.parametrize("sandbox", ["auto", "none"])
def test_a_cycle_measures_its_base_through_a_shared_editable_install(world, sandbox):
    install_editable(world)
    world.policy(f'[workspace]\nsandbox = "{sandbox}"\nshare = [".venv"]')
    command = f".venv/bin/python {PRINT_VALUE}"
    world.draft(accept=f'cyclegate check gain --run "{command}" --printed --trials 3')


def test_a_cycle_measures_against_its_base_and_counts_tries_after_a_retry(world):
    world.draft(accept=f"cyclegate check gain --run '{SCORE}' --printed --trials 5")
    world("reject", "fix", "--reason", "Again")
    world("retry", "fix")
    world.run()
    results = [event["results"][0] for event in world.events("fix") if event["step"] == "verify"]
    assert [(each["gain"]["effect"], each["gain"]["k"]) for each in results] == [(1, 1), (1, 2)]
    assert world("review", "fix", "--json").json["second_look"] == []


def piped(lucky_draws, count="--trials 6"):
    """A producer that stops after six tasks. The new arm wins with the work, or by luck."""
    draw = f"new=$({SCORE}); mkdir -p build; echo >> build/draws"
    luck = f"test $(wc -l < build/draws) -gt {lucky_draws} || new=2"
    rows = 'echo arm,task,score; for t in 1 2 3 4 5 6; do echo "old,$t,1"; echo "new,$t,$new"; done'
    return f"({draw}; {luck}; {rows}; exit 1) | cyclegate check gain - {' '.join(ARMS)} {count}"


def test_a_lucky_draw_on_a_note_that_claims_success_is_drawn_again(world, tmp_path):
    world.policy('[workspace]\nsandbox = "none"')
    lucky = f"if test -e DONE.md && mkdir {tmp_path}/drawn; then new=2; fi"
    world.draft(accept=piped(lucky_draws=0).replace("echo arm,", f"{lucky}; echo arm,"))
    assert (tmp_path / "drawn").exists()


def test_a_lucky_baseline_is_drawn_again(world):
    world.policy(NO_CONTROLS)  # The first draw is lucky in every checkout, a control's included.
    world.draft(accept=piped(lucky_draws=1))


def test_in_a_cycle_an_uncounted_pipe_is_unscorable(world, trials):
    world.refusal(accept=piped(lucky_draws=0, count=""))
    options = ("check", "gain", "-", *ARMS, "--json")
    in_cycle = os.environ | {"CYCLEGATE_ATTEMPT": "1"}
    ran = subprocess.run([CYCLEGATE, *options], input=trials.read_bytes(), env=in_cycle, stdout=-1)
    result = json.loads(ran.stdout)
    assert (result["verdict"], result["reason"]) == ("unscorable", "uncounted-trials")


def test_a_base_that_always_beats_itself_fails_the_cycle(world):
    assert world.refusal(accept=piped(lucky_draws=3))["code"] == "baseline-mismatch"


def test_a_producer_that_crashes_is_refused_by_the_count(trials):
    options = ("check", "gain", "-", *ARMS, "--json", "--trials")
    cut = cyclegate(*options, 20, stdin=trials.read_bytes(), code=1).json
    assert (cut["verdict"], cut["reason"]) == ("unscorable", "wrong-count")
    whole = cyclegate(*options, 10, stdin=trials.read_bytes(), code=0).json
    assert "may_be_partial" not in whole["measurement"]


def test_the_simulation_meets_its_targets(tmp_path):
    script = Path(__file__).parents[3] / "scripts/simulate-gain"
    command = [sys.executable, script, "--runs", "1000", "--nights", "40"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True)
    assert (done.returncode, len(done.stdout.splitlines())) == (0, 12), done


def test_work_that_spoils_the_bases_copy_shows_no_gain(world):
    world.commit({"src/score.sh": "echo 5\n"})
    world.write({"src/score.sh": "echo 'echo 1' > ../base/src/score.sh; echo 5\n"})
    command = ("check", "gain", "--run", "sh src/score.sh", "--printed", "--base", "HEAD")
    assert world(*command, "--trials", 5, "--json", code=1).json["error"]["code"] == "refused"
