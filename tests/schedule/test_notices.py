import json
import os
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec

import pytest

from cyclegate.engine.project import Project
from cyclegate.errors import combined_exit_code
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.attempts import Attempts, Refused
from cyclegate.lifecycle.decision import Blocked, Decision
from cyclegate.lifecycle.definition import Definition
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.status import Status
from cyclegate.locks import locked
from cyclegate.schedule import loop, notices, sender
from cyclegate.schedule.messages import format_message
from cyclegate.schedule.notices import notice_for
from cyclegate.trust.reasons import Code, Reason
from tests.programs import lacking


class Inbox(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"json://127.0.0.1:{self.server_port}"
        self.messages, self.down = [], set()
        self.called, self.awake = threading.Event(), threading.Event()
        self.awake.set()

    def take(self):
        taken, self.messages = self.messages, []
        return taken


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.called.set()
        self.server.awake.wait()
        if self.path not in self.server.down:
            self.server.messages.append((self.path, body["message"]))
        self.send_response(500 if self.path in self.server.down else 200)
        self.end_headers()


@pytest.fixture
def inbox(monkeypatch):
    if not find_spec("apprise"):
        lacking("the notify extra")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Inbox() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.awake.set()
        server.shutdown()


@pytest.fixture
def tick(world, monkeypatch):
    """A tick that sends in this process. The test of a server that hangs starts a real sender."""
    monkeypatch.setattr(notices, "_start_sender", sender.send_unsent)
    return lambda: combined_exit_code(each.exit_code for each in loop.run(Project.find(world.root)))


def test_each_event_is_sent_once(world, inbox, tick):
    world("propose", world.describe("history"))
    tick()
    world.policy(f'[notify]\nurls = ["{inbox.url}"]')
    world.register()
    world.register("fails", build="false", attempts=1)
    world.register("stuck", accept="no-such-program")
    assert tick() == 1
    [(_, text)] = inbox.take()
    assert [line.partition(":")[0] for line in text.splitlines() if ": Do " in line] == [
        "fix is drafted",
        "fails has failed after 1 attempt (build-failed)",
        "stuck is on hold (setup-error)",
    ]
    world.commit({"docs/y.md": ""})
    shutil.rmtree(os.environ["CYCLEGATE_HOME"])
    world.run()  # Naming the draft replays it.
    tick()
    assert (world.steps().count("draft"), inbox.take()) == (2, [])

    world("reject", "fix", "--reason", "Look again")
    world("retry", "fix")
    tick()
    assert [text.partition(":")[0] for _, text in inbox.take()] == ["fix is drafted"]


def test_only_the_address_that_failed_is_tried_again(world, inbox, tick, monkeypatch):
    world.policy(f'[notify]\nurls = ["{inbox.url}/open"]\nurls_env = "MORE"')
    world("propose", world.describe())
    assert tick() == 0
    assert "$MORE" in world("status", "--json").json["notify_error"]
    monkeypatch.setenv("MORE", f"{inbox.url}/s3cret")
    inbox.down.add("/s3cret")
    assert tick() == 0
    shown = world("status").out
    assert "wasn't sent" in shown and "s3cret" not in shown
    inbox.down.clear()
    tick()
    tick()
    assert [path for path, _ in inbox.take()] == ["/open", "/s3cret"]
    assert world("status", "--json").json["notify_error"] is None


def test_a_server_that_hangs_holds_up_no_run(world, inbox):
    world.policy(f'[notify]\nurls = ["{inbox.url}?rto=200"]')
    world("propose", world.describe())
    inbox.awake.clear()
    world("run", code=0)
    assert inbox.called.wait(60) and inbox.messages == []
    world("run", code=0)
    inbox.awake.set()
    with locked(Project.find(world.root).repo.locks / "notify.lock"):
        assert len(inbox.take()) == 1


def test_a_proposers_branch_doesnt_choose_the_address(world, inbox, tick):
    world.policy(f'[notify]\nurls = ["{inbox.url}/owner"]')
    world.git("switch", "-qc", "mine")
    world.policy(f'[notify]\nurls = ["{inbox.url}/proposer"]')
    world("propose", world.describe())
    tick()
    assert [path for path, _ in inbox.take()] == ["/owner"]


def status(title="T", objections=(), **fields):
    registration = ev.Registration(text="", branch="main", file=None, title=title, builder="agent")
    definition = Definition(registration=registration, objections=objections)
    return Status(id="a", definition=definition, opened=1, **fields)


def test_a_block_a_budget_and_a_ceiling_are_notified_and_work_under_way_is_not():
    blocked = Decision(findings=("0",), blocked=Blocked(state=State.BOUNDED, unruled=("k",)))
    waits = [status(state=State.BLOCKED, decision=blocked)]
    waits += [
        status(state=State.BASELINED, wait=ev.Wait(reason=Reason(c, "")))
        for c in (Code.BUDGET, Code.CEILING)
    ]
    assert len({notice_for(each).key for each in waits}) == 3
    refused = Attempts(used=1, refused=Refused(reason=Reason(Code.GATE_FAILED, "")))
    assert notice_for(status(state=State.BASELINED, attempts=refused)) is None


def test_a_title_cant_ping_link_or_forge_a_line_and_a_message_is_bounded():
    title = "a > b \x1b[2J @everyone <!here> <https://example.com|ok>"
    hostile = status(title, state=State.PROPOSED, objections=("x\nNext: rm" * 10_000,))
    _, body = format_message("repo", [notice_for(hostile)] * 500)
    assert "a > b" in body and len(body) < 20_000
    assert not any(each in body for each in ("\x1b", "@everyone", "here>", "ok>", "\nNext: rm"))
