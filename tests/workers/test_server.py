"""Checks on real workers have the results that they would have had at the driver."""

import os
import socket

import pytest
from msgspec.structs import replace

from cyclegate.config.policy import Workers, WorkspaceSettings
from cyclegate.controls.probes import Probe, run_probe
from cyclegate.engine.checking import Check, Copy, Undelivered, check_copy
from cyclegate.engine.evaluation import Base
from cyclegate.engine.runs import Runs
from cyclegate.git.repository import Repository
from cyclegate.plugins import PLUGINS
from cyclegate.sandbox.environment import WITHHELD
from cyclegate.trust.verdicts import Verdict
from cyclegate.workers import client
from cyclegate.workers.authentication import Credentials
from cyclegate.workers.broker import Broker, job_id
from cyclegate.workspace.workspace import Task, WorkspaceFactory
from tests.farm import KEY, PASSWORD, Farm
from tests.workers.scenes import publish, use_workers
from tests.world import FIX, World

REPORT = """echo '{"verdict": "needs-adjudication", "findings": ["é"]}' > $CYCLEGATE_REPORT"""
JUNIT = """echo '<testsuite><testcase name="a"/></testsuite>' > $CYCLEGATE_REPORT"""


def remote(**settings):
    return PLUGINS.remote_runner(Workers(**settings))


def factory(world, **settings):
    return WorkspaceFactory(
        Repository.find(world.root), WorkspaceSettings(**settings), "fix", world.head, 1
    )


def task(command, **keys):
    return Task(**{"name": "tests", "command": command, "timeout": 60, **keys})


def copy(world, command, **keys):
    tree = world.git("rev-parse", "HEAD^{tree}")
    return Copy(label="staged", tree=tree, check=task(command, **keys))


def probe(world, command, workers, settings=None, **keys):
    """Run a control's check on the workers or, if that is None, here."""
    workspaces = factory(world, **(settings or {}))
    base = Base(workspaces, Runs(workspaces.repo), workers)
    tree, check = world.git("rev-parse", "HEAD^{tree}"), Check(task(command), parallel=True)
    return run_probe(base, Probe(label="staged", tree=tree, check=check, **keys))


def test_every_kind_of_ending_is_as_it_is_locally(world, farm):
    workers = remote(url=publish(world))
    world.commit({"unpushed": b"\0\xff" + os.urandom(600_000)})
    digest = world.git("hash-object", "unpushed")
    copies = [
        copy(world, f"test $(git hash-object unpushed) = {digest} && git log --format=%H"),
        copy(world, "printf 'a\\377\\n'; seq 100000; exit 1"),
        copy(world, "echo more >> src/a.py"),
        copy(world, "sleep 30", timeout=0.2),
        copy(world, REPORT),
        copy(world, JUNIT),
    ]
    verdicts = []
    for each in copies:
        here, there = (run(factory(world), each) for run in (check_copy, workers))
        assert replace(there.result, seconds=0, notes=()) == replace(here.result, seconds=0)
        assert (there.report, there.modified) == (here.report, here.modified)
        assert there.output.read_bytes() == here.output.read_bytes()
        verdicts.append(there.result.verdict)
    assert verdicts == ["pass", "fail", "fail", "error", "needs-adjudication", "pass"]


def test_a_worker_shows_the_work_the_branch_and_the_drivers_tags(world, farm):
    workers = remote(url=publish(world))
    world.git("tag", "-am", "Not pushed", "v1")
    look = "git describe --abbrev=0; git diff --name-only origin/main...HEAD"
    changed = replace(copy(world, look, head="work"), change=task("touch src/new"))
    assert workers(factory(world), changed).output.read_text() == "v1\nsrc/new\n"


def untimed(answer):
    """A probe's result without its duration, its output file and the note that names the worker."""
    failed = answer.failed and replace(answer.failed.result, seconds=0, notes=())
    return replace(answer, failed=failed)


def test_mutants_end_as_they_do_locally(world, farm):
    check = "cat src/a.py; sh tests/gate.sh"
    changes = ["echo BROKEN > src/a.py", "echo fine > src/a.py", "true", "echo no; false"]

    def results(workers):
        return [
            untimed(probe(world, check, workers, change=task(change), matches="BROKEN"))
            for change in changes
        ]

    there = results(remote(url=publish(world)))
    assert [each.verdict for each in there] == ["fail", "pass", "error", "error"]
    assert factory(world).outputs.files() == []
    assert there == results(None)


def test_a_cycle_is_refused_then_drafted_and_no_secret_travels(world, farm, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "the-token-of-the-driver")
    gate = "env; echo $API_TOKEN | tr a-z A-Z; ! grep -r BROKEN src"
    mutant = 'controls = [{name = "broken", change = "echo BROKEN > src/a.py"}]'
    use_workers(world, gate, more=mutant, pass_env=["API_TOKEN", *WITHHELD])
    build = "grep -q src/b.py:BROKEN $CYCLEGATE_FEEDBACK || echo BROKEN > src/b.py"
    origin = World(publish(world)).git("for-each-ref")
    world.draft(build=f"env; {FIX}; {build}")

    events = {event["step"]: event for event in world.events()}
    assert events["refuse"]["reason"]["code"] == "gate-failed"
    criterion, tests = events["verify"]["results"]
    level = events["verify"]["sandbox"]
    assert "notes" not in criterion
    assert tests["notes"] == [
        f"It ran on the worker {socket.gethostname()}, with the sandbox {level}."
    ]
    assert "fix, control broken, tests: fail" in farm.output("ann") + farm.output("bob")
    assert World(publish(world)).git("for-each-ref") == origin
    logs = world("logs", "fix").out
    assert "THE-TOKEN-OF-ANN" in logs or "THE-TOKEN-OF-BOB" in logs
    for secret in ("the-token-of", "THE-DRIVER", KEY, PASSWORD, *WITHHELD):
        assert secret not in logs + str(world.events())


def test_check_controls_uses_the_workers(world, farm):
    use_workers(world)
    mutant = '[[mutants]]\nname = "afar"\npath = "src/a.py"\nfind = "1"\nreplace = "BROKEN"\n'
    world.write({"checks/a.toml": mutant})
    assert world("check", "controls", "--json").json["verdict"] == "pass"
    assert "mutant afar, tests: fail" in farm.output("ann") + farm.output("bob")


def test_sha256_with_a_url_that_has_diverged(tmp_path, farm):
    world = World.create(tmp_path / "repo", "--object-format=sha256")
    world.commit({"theirs": "1"})
    workers = remote(url=publish(world))
    world.git("reset", "-q", "--hard", "HEAD~")
    world.git("reflog", "expire", "--expire=now", "--all")
    world.git("gc", "-q", "--prune=now")
    world.commit({"ours": "2"})
    checked = workers(factory(world), copy(world, "test -e ours && ! test -e theirs"))
    assert checked.result.verdict is Verdict.PASS


def test_a_worker_that_lacks_something_gives_no_verdict(world, farm, monkeypatch, tmp_path):
    workers = remote(url=publish(world))
    monkeypatch.setenv("ONLY_HERE", "1")
    (tmp_path / "data").mkdir()
    for settings, named in [
        ({"pass_env": ["ONLY_HERE"]}, "ONLY_HERE"),
        ({"read": ["../data"]}, "lacks ../data"),
        ({"sandbox": ["no-such-wrapper"]}, "sandbox `no-such-wrapper`"),
    ]:
        with pytest.raises(Undelivered, match=named):
            probe(world, "true", workers, settings)
    with pytest.raises(Undelivered, match="can't be fetched"):
        probe(world, "true", remote(url=str(tmp_path / "absent")))
    assert probe(world, "no-such-program", workers).setup_failed
    monkeypatch.setattr(client, "__version__", "0.0.1")
    with pytest.raises(Undelivered, match="Install the same"):
        probe(world, "true", workers)


def test_a_setup_replaces_shared_packages(world, farm):
    world.write({".venv/pyvenv.cfg": "the owner's"})
    with_setup = factory(world, share=[".venv"], setup={"run": "mkdir .venv; echo made > .venv/it"})
    checked = remote(url=publish(world))(with_setup, copy(world, "cat .venv/*"))
    assert checked.output.read_text() == "made\n"


def test_a_worker_claims_only_signed_jobs_and_survives_malformed_ones(tmp_path):
    real, fake = (b'{"version": "1", "nonce": "%d", "patience": 1}' % n for n in range(2))
    with Farm(tmp_path) as farm:
        broker = Broker(Credentials(farm.address, KEY))
        Broker(Credentials(farm.address, "another key")).enqueue(fake)
        forged = farm.redis.lpop(*farm.redis.keys("cyclegate-*"))
        pickled = forged.replace(b"application/json", b"application/x-python-serialize")
        broker.enqueue(real)
        farm.redis.rpush(*farm.redis.keys("cyclegate-*"), b"not JSON", b"{}", pickled, forged)
        for job in (real, fake):
            broker.mark_wanted(job_id(job), 100)
        farm.start_workers("ann")
        assert any(broker.collect(job_id(real), 5) for _ in range(6))
        assert broker.collect(job_id(fake), 0.1) is None


def test_a_worker_masks_its_own_credentials(world, farm):
    check = copy(world, f"echo {KEY} {farm.address} {PASSWORD}")
    checked = remote(url=publish(world))(factory(world), check)
    assert checked.output.read_text() == "[secret] [secret] [secret]\n"


def test_a_shallow_clone_needs_its_history_at_the_url(world, farm, tmp_path):
    behind = remote(url=publish(world))
    for number in range(2):
        world.commit({"src/a.py": str(number)})
    shallow = World(tmp_path / "shallow")
    world.git("clone", "-q", "--depth=1", f"file://{world.root}", shallow.root)
    shallow.commit({"new": ""})
    check = copy(shallow, "test -e new")
    with pytest.raises(Undelivered, match="history that neither"):
        behind(factory(shallow), check)
    checked = remote(url=str(world.root))(factory(shallow), check)
    assert checked.result.verdict is Verdict.PASS
