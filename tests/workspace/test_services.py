import re
from pathlib import Path

from tests.programs import lacking, need
from tests.sandbox.world import processes
from tests.world import FIX, FIXED

MANUAL = (Path(__file__).parents[2] / "docs/environments.md").read_text()
SERVICES = re.search(r"```toml\n(\[\[services.*?)```", MANUAL, re.DOTALL)[1]
APP = """
[[services]]
name = "app"
run = "grep CRASH src/a.py && exit 3; touch /tmp/up"
ready = "test -e /tmp/up"
"""


def test_the_manuals_postgresql_and_redis_are_new_for_each_command(world):
    need("bwrap")
    need("redis-server")
    need("psql")
    if not list(Path("/usr/lib/postgresql").glob("*/bin/initdb")):
        lacking("PostgreSQL")
    # Both fail if an earlier command's data is still there.
    gate = 'psql "$DATABASE_URL" -c "create table t ()" && test "$(redis-cli incr n)" = 1'
    world.policy(SERVICES, gate=gate)
    said = world("doctor", "--json", code=None).json
    assert next(each for each in said["findings"] if each["topic"] == "gate")["level"] == "ok"
    assert processes("/tmp/postgres") == []


def test_a_service_that_the_work_breaks_costs_the_attempt(world):
    need("bwrap")
    world.policy(APP)
    at_first = "if [ $CYCLEGATE_ATTEMPT = 1 ]; then echo CRASH >> src/a.py; fi"
    build = f"test -e /tmp/up && {FIX} && {at_first}"
    world.draft(build=build, accept=f"test -e /tmp/up && {FIXED}")
    assert world.status()["attempts"] == 2


def test_a_service_that_fails_on_the_base_is_a_setup_error(world):
    need("bwrap")
    world.commit({"src/a.py": "CRASH = 'its last words'\n"})
    world.policy(APP)
    world.register()
    status = world.run(code=3)
    assert (status["reason"]["code"], status["attempts"]) == ("setup-error", 0)
    assert "its last words" in status["reason"]["message"]


def test_a_build_over_the_policys_cap_is_refused_with_the_caps_name(world):
    world.policy("[workspace]\nmax_processes = 6")
    reason = world.refusal(build=f"{FIX}; for n in $(seq 9); do sleep 19 & done; wait")
    assert reason["code"] == "build-failed"
    assert "max_processes" in reason["message"]
