"""A rule in a policy or a cycle either works or is refused. It never just matches nothing."""

import pytest

from cyclegate.config.cycle import Cycle
from cyclegate.config.parsing import parse
from cyclegate.config.policy import Policy
from cyclegate.engine.project import Project
from cyclegate.errors import BadInput
from tests.world import FIX

POLICY = "gates/policy.toml"
PROTECT = 'protect = ["src/données/**"]'
GATE = '[[gates]]\nname = "a"\nrun = "true"\n'
CYCLE = 'title = "T"\nallow = "src"\n[build]\nrun = "true"\n[acceptance]\nrun = "true"\n'


def test_a_stray_byte_in_a_policy_is_refused_by_line(world):
    world.policy(top=PROTECT)
    world.commit({POLICY: b"\n# caf\xe9\n" + world.read(POLICY).encode()})
    error = world("register", world.describe(), "--json", code=2).json["error"]
    assert f"{POLICY}, line 2:" in error["message"]


def test_a_policy_in_windows_1252_still_protects(world):
    world.commit({"src/données/a": "a\n"})
    world.policy(top=PROTECT)
    world.commit({POLICY: world.read(POLICY).encode("cp1252")})
    reason = world.refusal(build=f"{FIX}; rm src/données/a")
    assert (reason["code"], reason["paths"]) == ("out-of-bounds", ["src/données/a"])


def test_a_gate_with_braces_in_its_paths_runs(world):
    world.policy('paths = ["src/**/*.{py,pyi}"]')
    assert world.refusal(build=f"{FIX}; echo BROKEN > src/b.pyi")["code"] == "gate-failed"


@pytest.mark.parametrize(
    ("model", "text", "key"),
    [
        (Policy, f'protect = "!a"\n{GATE}', "protect[0]"),
        (Policy, f'fixed = ["a", "b/*"]\n{GATE}', "fixed[1]"),
        (Policy, f'{GATE}paths = ["a", "!b"]', "gates[0].paths[1]"),
        (Policy, f'{GATE}files = ["!b"]', "gates[0].files[0]"),
        (Policy, f'{GATE}[landing]\nunion = "!b"', "landing.union[0]"),
        (Policy, f'{GATE}[workspace.setup]\nrun = "x"\ninputs = "!b"\noutputs = "c"', "inputs[0]"),
        (Cycle, CYCLE.replace('"src"', '"!src"'), "allow[0]"),
        (Cycle, f'{CYCLE}sealed = "!a"', "acceptance.sealed[0]"),
    ],
)
def test_every_key_refuses_unsupported_syntax_but_history_opens(model, text, key):
    with pytest.raises(BadInput) as refusal:
        parse(model, text, "f")
    assert f"{key}:" in refusal.value.message
    assert parse(model, text, "f", is_history=True)


def test_an_unsupported_pattern_stops_new_work_and_stays_readable_once_corrected(world):
    world("register", world.describe(allow=["src/**", "!src/gen/**"]), code=2)
    world.policy('paths = ["!docs/**"]')
    stored = world.head
    world("register", world.describe(), code=2)
    world.policy()
    assert Project.find(world.root).rules(stored).policy.gates[0].paths == ("!docs/**",)


def test_doctor_names_a_gates_pattern_that_matches_no_file(world):
    world.policy('paths = ["*.py", "src/**"]')
    assert "No file matches *.py, in" in " ".join(world("doctor", code=None).out.split())
