import json
import os
import socket
from pathlib import Path

import pytest

from cyclegate.config import limits
from cyclegate.engine.project import Project
from cyclegate.schedule import loop
from tests.agents.scripted import AGENT, OWNER, bills, costs, hire, outputs, waits
from tests.world import FIX

WRONG = 'echo "VALUE = 1$CYCLEGATE_ATTEMPT" > src/a.py'


def test_an_agent_is_told_why_it_was_refused_and_the_diff_decides(world):
    script = f"""
        cat
        case $CYCLEGATE_ATTEMPT in
        1) echo stray > docs/x.md; echo 'All done.';;
        2) {WRONG};;
        *) {FIX}; echo '{{"denied": ["WebFetch"]}}' > "$CYCLEGATE_REPORT"; exit 1;;
        esac"""
    hire(world, script)
    accept = "grep 'VALUE = 2' src/a.py || { echo value is $((6 * 7)); false; }"
    world.draft(build=AGENT, goal="The value is stale.", accept=accept)

    first, second, third = outputs(world).split("# Do fix")[1:]
    assert all(part in first for part in ("The value is stale.", "src/**", accept))
    assert all(part in second for part in ("(out-of-bounds)", "Paths:\ndocs/x.md", "+stray"))
    assert all(part in third for part in ("output:\nvalue is 42", "+VALUE = 12"))
    assert world.status()["notes"] == [
        "The agent was denied permission for WebFetch.",
        "The agent ended with exit 1.",
    ]
    assert [set(bill) for bill in bills(world)] == [{"agent", "seconds"}] * 3

    world("reject", "fix", "--reason", "Use a constant.")
    world("retry", "fix", "--note", "Name it well.")
    world.run()
    assert "The owner's note:\nUse a constant.\nName it well." in outputs(world)


def test_an_agent_that_runs_out_of_time_has_timed_out_whatever_it_left(world):
    hire(world, f"{FIX}; sleep 60")
    assert world.refusal(build={**AGENT, "timeout": 0.3})["code"] == "timeout"


@pytest.mark.parametrize(
    ("script", "code", "exit_code"),
    [("exit 75", "budget", 0), (f"{WRONG}; exit 77", "setup-error", 3)],
)
def test_a_usage_limit_or_a_failed_login_uses_no_attempt(world, script, code, exit_code):
    hire(world, script)
    world.register(build=AGENT)
    assert waits(world.run(code=exit_code)) == ("baselined", 0, code)


def test_work_that_was_finished_before_the_limit_is_judged(world):
    hire(world, f"{FIX}; exit 75")
    world.draft(build=AGENT)


def test_work_that_mentions_a_rate_limit_uses_its_attempt(world):
    hire(world, f"{WRONG}; echo 'Error 429: rate limit exceeded'; exit 1")
    assert world.refusal(build=AGENT)["code"] == "acceptance-failed"


@pytest.mark.parametrize("script", ["echo 'Rate limit exceeded'; exit 1", f"{WRONG}; exit 75"])
def test_doubtful_refunds_come_to_an_end(world, monkeypatch, script):
    monkeypatch.setattr(limits, "DOUBTFUL_REFUNDS", 2)
    hire(world, script)
    world.register(build=AGENT, attempts=1)
    project = Project.find(world.root)
    states = [loop.run(project, ["fix"])[0].status.state for _ in range(3)]
    assert states == ["baselined", "baselined", "failed"]


def test_a_missing_program_or_login_is_the_machines_fault(world):
    hire(world, ["no-such-agent"])
    world.register(build=AGENT)
    assert waits(world.run(code=3)) == ("baselined", 0, "setup-error")
    hire(world, FIX, login="~/.bot/auth.json")
    assert waits(world.run(code=3)) == ("baselined", 0, "setup-error")
    assert not bills(world)


def test_secrets_are_masked_and_refused_and_the_owners_login_is_untouched(world, monkeypatch):
    key, access, refresh = "made-up-key-1234", "made-up-access-5678", "made-up-refresh-9012"
    monkeypatch.setenv("BOT_KEY", key)
    login = Path.home() / ".bot" / "auth.json"
    login.parent.mkdir()
    login.write_text(text := json.dumps({"access_token": access, "refresh_token": refresh}))
    script = f"""
        echo "key: $BOT_KEY"; cat ~/.bot/auth.json; {FIX}
        case $CYCLEGATE_ATTEMPT in
        1) echo "$BOT_KEY" > src/key;;
        2) cp ~/.bot/auth.json src/login;;
        esac
        echo damaged > ~/.bot/auth.json"""
    hire(world, script, pass_env=["BOT_KEY"], login="~/.bot/auth.json")
    world.draft(build=AGENT)

    refusals = [event["reason"] for event in world.events() if event["step"] == "refuse"]
    assert [each["paths"] for each in refusals] == [["src/key"], ["src/login"]]
    assert 'key: [secret]\n{"access_token": "[secret]", "refresh_token": ""}' in outputs(world)
    assert login.read_text() == text
    state = Path(os.environ["CYCLEGATE_HOME"]).glob("*/[oj]*/**/*")  # The output, and the jobs
    kept = "".join(path.read_text() for path in state if path.is_file())
    kept += world.git("cat-file", "--batch-all-objects", "--batch")
    assert not [secret for secret in (key, access, refresh) if secret in kept]


def test_an_agent_that_edits_the_policy_is_refused(world):
    hire(world, f"{FIX}; echo '# mine' >> gates/policy.toml")
    reason = world.refusal(build=AGENT, allow=["**"])
    assert (reason["code"], reason["paths"]) == ("out-of-bounds", ["gates/policy.toml"])


def test_an_agent_cannot_approve_write_to_the_log_or_read_the_home_folder(world):
    decoy = Path.home() / "decoy"
    decoy.write_text("private")
    script = f"""
        cyclegate -C {world.root} approve first --digest "$(sed -n 's/^digest //p')"
        echo "approve gave $?"
        git update-ref refs/heads/cyclegate/log HEAD
        git --git-dir={world.root}/.git update-ref refs/heads/cyclegate/log HEAD
        cat ~/decoy {decoy} > src/b.py; echo new >> src/b.py"""
    hire(world, script)
    digest = world.draft("first")["digest"]
    log, head = world.events(), world.head
    draft = world.draft(build=AGENT, goal=f"digest {digest}", accept="test -e src/b.py")

    assert "approve gave 2" in outputs(world)
    assert (world.events("first"), world.head) == (log, head)
    assert world.git("show", f"{draft['commit']}:src/b.py") == "new"


def test_an_agent_reaches_only_the_server_that_it_was_given(world):
    with (
        socket.create_server(("127.0.0.1", 0)) as model,
        socket.create_server(("127.0.0.1", 0)) as other,
    ):
        given, barred = (f"127.0.0.1:{each.getsockname()[1]}" for each in (model, other))
        program = f"""if True:
            import os, socket, urllib.parse
            def call(host): return socket.create_connection(tuple(host.split(":")))
            proxy = call(urllib.parse.urlsplit(os.environ["HTTPS_PROXY"]).netloc)
            proxy.sendall(b"CONNECT {barred} HTTP/1.1\\r\\n\\r\\n"); proxy.recv(100)
            call("{given}")
            try: call("{barred}")
            except OSError: open("src/a.py", "w").write("VALUE = 2")"""
        hire(world, ["python3", "-c", program], network=[given])
        world.draft(build=AGENT)

        model.settimeout(5)
        model.accept()[0].close()
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()
    assert world.status()["notes"] == [f"The sandbox refused connections to {barred}."]


def test_a_build_above_the_ceiling_waits_until_the_owner_overrides_it(world):
    unsandboxed = '[workspace]\nsandbox = "none"\n'
    hire(world, f"{FIX}; {costs(1)}", more=unsandboxed, top=OWNER)
    world.register(build=AGENT)
    assert waits(world.run()) == ("baselined", 0, "ceiling")
    log = world.events()
    world.run()
    assert world.events() == log

    hire(world, FIX, more=f'{unsandboxed}[autonomy]\noverride = "A laptop"')
    assert world.run()["state"] == "drafted"
    assert [e["override"] for e in world.events() if e["step"] == "attempt"] == ["A laptop"]
