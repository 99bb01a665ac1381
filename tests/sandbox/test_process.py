import os
import signal
import subprocess
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from cyclegate.config import limits
from cyclegate.errors import SetupError
from cyclegate.sandbox import process
from cyclegate.sandbox.runner import cancel_all
from tests.sandbox.levels import LEVELS, under
from tests.sandbox.world import PYTHON, eventually, processes, write


@pytest.fixture
def stubborn():
    """A word, and a command that leaves a child of that name in a new session, ignoring TERM."""
    word = uuid.uuid4().hex
    child = "trap '' TERM HUP INT; touch started; sleep 90; true"
    # Spelt in two halves, so that only the child's command line holds the word.
    command = f'(setsid sh -c "{child}" {word[:9]}""{word[9:]} &); '
    return word, command + "until test -e started; do sleep 0.01; done; "


@under(*LEVELS, "srt")
def test_exit_codes_are_a_shells(world):
    write(world.files / "plain", "not a program")
    assert world.run("exit 1").exit == 1
    assert world.run("kill -TERM $$").exit == 128 + signal.SIGTERM
    assert world.run(["./plain"]).exit == 126
    assert world.run(["no-such-program"]).exit == 127
    assert "no-such-program" in world.printed


def test_a_list_is_not_read_by_a_shell(world):
    odd = ["a b", "$HOME", "';", "caf\udce9", "x\ny"]
    assert world.says(["printf", "[%s]", *odd]) == "".join(f"[{word}]" for word in odd)
    assert world.run(["exit", "0"]).exit == 127


@under(*LEVELS, "srt")
def test_stdin_is_given_and_stdout_is_copied_exactly(world):
    given, copy = write(world.state / "task", "hush\udcff"), world.state / "copy"
    world.says("cat; echo aside >&2", stdin=given, stdout=copy, secrets=("hush",))
    assert copy.read_bytes() == b"hush\xff"
    assert "aside" in world.printed
    assert "hush" not in world.printed


def test_without_stdin_a_reader_gets_nothing(world):
    assert world.says("cat; yes | head -1") == "y"


@under("bubblewrap")
def test_a_long_stdout_is_cut_and_says_so(world, monkeypatch):
    monkeypatch.setattr(limits, "RECORD_BYTES", 4)
    copy = world.state / "copy"
    assert not world.run("printf 1234", stdout=copy).stdout_cut
    assert world.run("printf 12345", stdout=copy).stdout_cut
    assert copy.read_text() == "1234"


@under(*LEVELS, "srt")
def test_no_child_outlives_its_command(world, stubborn):
    word, command = stubborn
    outcome = world.run(command + "exit 3")
    assert (outcome.exit, outcome.timed_out, processes(word)) == (3, False, [])


@under(*LEVELS, "srt")
def test_no_child_outlives_a_timeout(world, stubborn, monkeypatch):
    monkeypatch.setattr(limits, "KILL_GRACE_SECONDS", 0.1)
    word, command = stubborn
    outcome = world.run(command + "trap '' TERM; while :; do echo more; done", timeout=0.5)
    assert outcome.timed_out
    assert outcome.exit > 128
    assert processes(word) == []


def test_a_command_that_answers_the_timeout_with_success_has_not_passed(world):
    outcome = world.run("trap 'echo tidy; exit 0' TERM; sleep 60 & wait", timeout=1)
    assert (outcome.timed_out, outcome.exit) == (True, 143)
    assert "tidy" in world.printed


@under(*LEVELS, "srt")
@pytest.mark.parametrize(
    ("kill", "number"),
    [(os.kill, signal.SIGKILL), (os.killpg, signal.SIGKILL), (os.kill, signal.SIGINT)],
)
def test_no_child_outlives_the_driver(world, stubborn, kill, number):
    word, command = stubborn
    code = "import signal; signal.signal(2, signal.default_int_handler)\n"
    code += f"world.run({command + 'sleep 60'!r})"
    with world.driver(code, start_new_session=True, stderr=subprocess.DEVNULL) as driver:
        eventually((world.files / "started").exists)
        assert processes(word)
        kill(driver.pid, number)
    eventually(lambda: not processes(word))
    eventually(lambda: not list(world.state.glob("sandbox/job-*")))


def test_cancelling_ends_every_job_and_later_ones(world, stubborn, monkeypatch):
    monkeypatch.setattr(process, "cancelled", threading.Event())
    word, command = stubborn
    outputs = [world.state / f"output{n}" for n in range(3)]
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(world.run, command + "echo up; sleep 60", output=o) for o in outputs]
        # This also shows that output arrives while the command runs.
        eventually(lambda: all(o.exists() and o.read_text() == "up\n" for o in outputs))
        cancel_all()
        assert [type(run.exception()) for run in runs] == [KeyboardInterrupt] * 3
    assert processes(word) == []
    with pytest.raises(KeyboardInterrupt):
        world.run("true")


def test_jobs_at_once_keep_their_own_results(world):
    def run(n):
        output = world.state / f"output{n}"
        return world.run(f"echo {n}; exit {n}", output=output).exit, output.read_text()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(run, range(16))) == [(n, f"{n}\n") for n in range(16)]


def test_a_sandbox_that_cannot_start_is_not_a_failed_command(world):
    world.files.rmdir()
    with pytest.raises(SetupError):
        world.run("true")


def test_a_full_disk_is_not_a_failed_command(world, stubborn, monkeypatch):
    monkeypatch.setattr(process, "create_file", lambda _: open("/dev/full", "wb"))  # noqa: SIM115
    word, command = stubborn
    with pytest.raises(SetupError, match="No space"):
        world.run(command + "echo words; sleep 60")
    assert processes(word) == []


@under("bubblewrap")
@pytest.mark.parametrize("argv", [[], ["--"]])
def test_a_command_without_a_program_does_not_pass(world, argv):
    with pytest.raises(SetupError):
        world.run(argv)


@under("bubblewrap")
def test_a_nul_in_a_variable_is_refused(world):
    with pytest.raises(SetupError, match="NUL"):
        world.run("true", env={"A": "x\0y"})


@under("bubblewrap")
def test_a_gigabyte_of_output_is_bounded_in_memory_and_on_disk(world):
    code = (
        "outcome = world.run('echo first; head -c 1G /dev/zero; echo last', secrets=('hush',))\n"
        "print(outcome.cut_bytes, open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    cut, peak_kb = map(int, world.driver(code, stdout=subprocess.PIPE).communicate()[0].split())
    kept = limits.OUTPUT_HEAD_BYTES + limits.OUTPUT_TAIL_BYTES
    assert peak_kb < 150 * 1024
    assert cut == 2**30 + len("first\nlast\n") - kept
    assert (
        world.printed.replace("\0", "") == f"first\n\n[cyclegate: {cut:,} bytes cut here]\nlast\n"
    )
    assert world.output.stat().st_size < kept + 100


def test_folders_nested_beyond_the_longest_path_are_removed(world):
    # This is past both Python's recursion limit and the 4,096 bytes of a path.
    nest = "import os\nfor _ in range(1100): os.mkdir('deep'); os.chdir('deep')"
    assert world.run(f'cd && {PYTHON} -c "{nest}"').exit == 0
    assert not list(world.state.glob("sandbox/job-*"))
