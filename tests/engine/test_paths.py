"""Gates that apply only to some paths, and what commands are told about the change."""

import pytest

from cyclegate.config.policy import Gate
from cyclegate.workspace import changed_paths
from tests.world import FIX, toml


def gate(name, paths, run):
    return f"[[gates]]\nname = {toml(name)}\npaths = {toml(paths)}\nrun = {toml(run)}\n"


def verdicts(results):
    return [(result["name"], result["verdict"]) for result in results]


@pytest.mark.parametrize(
    ("paths", "changed", "applies"),
    [
        (["docs"], ["docs/x.md", "src/a.py"], True),
        (["docs"], ["docs.md"], False),
        (["**/*.py", "docs/**"], ["src/a.py"], True),
        (["vendor/lib/src/**"], ["vendor/lib"], True),
        (["docs"], [], False),
    ],
)
def test_which_changes_a_gate_applies_to(paths, changed, applies):
    assert Gate(name="g", run="true", paths=paths).applies_to(changed) is applies


def test_a_gate_runs_only_if_the_change_touches_its_paths(world):
    told = (
        'test "$(cat "$CYCLEGATE_CHANGED" | xargs)" = "NEWS docs/x.md src/a.py src/x.md" '
        '&& git show "$CYCLEGATE_BASE:src/a.py" | grep -q "VALUE = 1"'
    )
    unmet = 'controls = [{name = "c", change = "touch src/c"}]\n'
    gates = gate("web", ["web"], "false") + unmet + gate("docs", ["docs"], told)
    world.policy(gates + gate("news", ["NEWS"], "true"))
    records = [{"path": "NEWS", "append": "Moved.\n"}]
    world.draft(build=f"{FIX}; mv docs/x.md src", allow=["src", "docs"], records=records)
    expected = [("tests", "pass"), ("web", "not-applicable"), ("docs", "pass"), ("news", "pass")]
    assert verdicts(world("review", "fix", "--json").json["gates"]) == expected
    world.approve()
    assert verdicts(world("audit", "--rerun", "fix", "--json").json["results"][1:]) == expected


def test_some_gate_must_apply(world):
    world.policy('paths = ["docs"]')
    assert world.refusal()["code"] == "gate-failed"


def test_each_changed_path_takes_one_line(tmp_path):
    file = tmp_path / "changed"
    changed_paths.write(file, ["b c", "a\nb", "\udcff"])
    assert file.read_bytes() == b'"a\\nb"\nb c\n\xff\n'


def test_a_gate_that_neither_names_nor_declares_the_changed_paths_does_not_get_them(world):
    world.policy(gate='! printenv CYCLEGATE_"CHANGED"')
    assert world.draft()
