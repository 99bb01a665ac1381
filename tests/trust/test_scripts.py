import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cyclegate.config import limits
from cyclegate.trust.changes import FILE, FOLDER, PROGRAM, SYMLINK, Entry
from cyclegate.trust.scripts import Tree, reach
from cyclegate.trust.task_files import changed_scripts

GATE = "tests/gate.py"
SCRIPTS = {"test": "npm run inner", "inner": f"python3 {GATE}", "other": "node tools/other.js"}
FILES = {
    GATE: "",
    "tests/test_x.py": "",
    "tests/run": '#!/bin/sh\n# It\'s short.\n. "$(dirname "$0")/lib.sh"\npython3 src/a.py\n',
    "tests/lib.sh": f"python3 {GATE}",
    "tests/link": "gate.py",
    "tools/wrap.sh": 'exec "$@"',
    "tools/other.js": "",
    "src/a.py": "",
    "src/harness.py": "",
    "src/check_all.py": "",
    "lib/common.sh": "",
    "scripts/lib/compare.py": "",
    "tools/call.sh": "set -e\npython3 src/harness.py --all\n",
    "tools/all.sh": ". lib/common.sh; python3 src/check_all.py; python3 scripts/lib/compare.py",
    "tools/filter.sh": "jq -e -f tests/filter.jq out",
    "mine/b.py": "",
    "README.md": "",
    "package.json": json.dumps({"scripts": SCRIPTS}),
    "Makefile": "include rules.mk\nPY ?= python3\ncheck: unit\nother:\n\tnode tools/other.js\n",
    "tests/filter.jq": "",
    "tests/go/gate.go": "",
    "tools/fork.sh": 'sh tools/fork.sh "a$1"; sh tools/fork.sh "b$1"',
    "tools/second.sh": 'sh "$2"',
    "packages/web/package.json": json.dumps({"scripts": {"test": "node judge.js"}}),
    "packages/web/judge.js": "",
    "mine/Makefile": "all:\n\tpython3 b.py\n",
    "rules.mk": f"unit: {GATE}\n\t@$(PY) $<\n",
}
MODES = {"tests/run": PROGRAM, "tests/link": SYMLINK}


def children(folder):
    prefix = f"{folder}/" if folder else ""
    below = (path.removeprefix(prefix).partition("/") for path in FILES if path.startswith(prefix))
    return {n: Entry(FOLDER if rest else MODES.get(prefix + n, FILE), "") for n, _, rest in below}


def follow(command, **env):
    return reach(command, Tree(children, lambda path: FILES[path].encode()), env)


@pytest.mark.parametrize(
    "command",
    [
        f"/usr/bin/env python3 {GATE} src/a.py",
        f"uv run --with pytest python {GATE}",
        f"uv run {GATE}",
        f"timeout -s KILL 60 python3 -W error {GATE} src/a.py",
        ("never-heard-of-it", "--level", "3", "python3.12", "-u", GATE, "src/a.py"),
        f"""bash -o pipefail -ec "sh -c 'python3 ./{GATE}'" """,
        f"flock lock -c 'python3 {GATE}'",
        f"env -S 'python3 {GATE}'",
        "sh -c 'D=tests; python3 $D/gate.py'",
        f"""sh -c 'python3 "$1"' sh {GATE}""",
        'export D=tests P="python3 -u"; $P "${D}/gate.py"',
        f'C="true && python3 {GATE}"; eval "$C"',
        f'python3 "${{SCRIPT:-{GATE}}}"',
        "python3 $FROM_THE_POLICY",
        f'python3 "$(git rev-parse --show-toplevel)/{GATE}"',
        f'test -z "$(python3 {GATE})"',
        f'for f in tools/other.js {GATE}; do python3 "$f"; done',
        "for f in tests/g*.py; do python3 $f; done",
        "(cd src && true) && cd tests && python3 gate.py>out 2>&1",
        "mkdir b; cd b; python3 ../tests/gate.py",
        "env -C tests python3 gate.py",
        "python3 -m tests.gate src/a.py",
        f"python3 - <{GATE}",
        f"if ! python3 {GATE}; then exit 1; fi",
        f"sh tools/wrap.sh python3 {GATE}",
        "python3 tests/link",
        f"CI=1 timeout 10 bash -e '{GATE}' src/a.py",
        "true && cd tests && sh gate.py 2>&1 | tee out",
        ("sh", "-c", f"node {GATE} src/a.py"),
        "python3 -mtests.gate",
        "python3 -Bum tests.gate",
        "python3 -m coverage run -m tests.gate",
        "uv run --module tests.gate",
        "PYTHONPATH=src:tests python3 -m gate",
        f"uv run --python python3.12 python {GATE}",
        f"python3.13t {GATE}",
        f"parallel python3 ::: {GATE}",
        "for f in tests/{gate,other}.py; do python3 $f; done",
        f"bash -ce 'python3 {GATE}'",
        f"bash -c -- 'python3 {GATE}'",
        f"bash <<< 'python3 {GATE}'",
        "env -Ctests python3 gate.py",
    ],
)
def test_a_script_is_found_however_it_is_run(command):
    found = follow(command, FROM_THE_POLICY=GATE)
    assert GATE in found.run
    assert "src/a.py" not in found.run | found.suspected


@pytest.mark.parametrize(
    "command",
    [
        *("npm test", "yarn run inner", "make", "make -j2 check", "timeout 5 tests/run"),
        *("PATH=tests:$PATH run", f"$PYTHON {GATE}", f"unknown {GATE}", f"cat {GATE} | python3"),
        f"python3 -m coverage run --branch {GATE}",
        f'python3 -c "$(cat {GATE})"',
        f"""python3 -c "exec(open('{GATE}').read())" """,
        f"uv run --extra test {GATE}",
        "python3 -c 'import src.a, tests.gate'",
        "python3 -c 'from tests import gate; gate.main()'",
        "python3 -c 'from tests.gate import main; main()'",
    ],
)
def test_what_may_be_run_is_suspected(command):
    found = follow(command)
    assert GATE in found.suspected
    assert "tools/other.js" not in found.scripts


@pytest.mark.parametrize(
    "command",
    [
        *("pytest tests/test_x.py::one", "uv run --frozen pytest tests/test_x.py"),
        *("python3 -m pytest -q tests/test_x.py", "node --test tools/other.js"),
        *("ruff check mine/b.py", "grep -q python3 mine/b.py", "shellcheck tests/run"),
        *(
            "python3 -m pytest src/a.py",
            "unknown README.md",
            "unknown mine/*.py",
            "true > mine/b.py",
            "pytest -m tests.gate README.md",
            "uv run pytest -m tests.gate README.md",
        ),
    ],
)
def test_input_is_not_protected(command):
    found = follow(command)
    assert not (found.run | found.suspected) & FILES.keys()
    assert found.named or ">" in command


@pytest.mark.parametrize(
    ("command", "inner"),
    [
        ("python3 src/a.py", set()),
        ("sh tools/call.sh", {"src/harness.py"}),
        ("sh tools/all.sh", {"src/check_all.py", "scripts/lib/compare.py"}),
        ("$PYTHON src/check_all.py", {"src/check_all.py"}),
        ("python3 -c 'import mine.b'", {"mine/b.py"}),
        ("sh -c make", {GATE}),
        ("sh tools/filter.sh", set()),
    ],
)
def test_only_a_file_that_is_run_in_turn_could_be_the_program_under_test(command, inner):
    assert follow(command).inner_programs == inner


@pytest.mark.parametrize(
    ("command", "judge"),
    [
        ("jq -e -f tests/filter.jq out", "tests/filter.jq"),
        ("go run ./tests/go", "tests/go/gate.go"),
        ("NODE_OPTIONS='--require ./tools/other.js' jest", "tools/other.js"),
        ("node -e \"require('./tools/other')\"", "tools/other.js"),
        ("make -sC mine", "mine/b.py"),
        ("sh tools/second.sh a x; sh tools/second.sh a README.md", "README.md"),
        ("pnpm -r test", "packages/web/judge.js"),
        ("npm test --workspaces", "packages/web/judge.js"),
        ("yarn workspace web test", "packages/web/judge.js"),
        ("pnpm --filter=web test", "packages/web/judge.js"),
        ("npx turbo run test", "packages/web/judge.js"),
    ],
)
def test_other_kinds_of_judge_are_found(command, judge):
    assert judge in follow(command).scripts


def test_only_a_command_for_every_package_pins_their_scripts():
    assert "test" in follow("pnpm -r test").tasks["packages/web/package.json"]
    assert "packages/web/package.json" not in follow("pnpm test").tasks


def test_a_script_that_names_itself_is_not_followed_for_ever(monkeypatch):
    monkeypatch.setattr(limits, "SHELL_TEXTS", 100)
    assert not any("nested" in doubt for doubt in follow("tests/run").doubts)
    assert any("nested" in doubt for doubt in follow("sh tools/fork.sh").doubts)


def test_a_file_that_would_take_a_programs_place_is_suspected():
    assert {"pytest.py", "pytest/__init__.py"} <= follow("python3 -m pytest").suspected
    assert "src/pytest.py" in follow("python3 -m pytest", PYTHONPATH="src").suspected
    found = follow("make")
    assert (found.run, "GNUmakefile" in found.suspected) == ({"Makefile", "rules.mk"}, True)


@pytest.mark.parametrize("command", ["$TOOL", "tox", "curl x | sh"])
def test_what_cannot_be_told_is_a_doubt(command):
    assert follow(command).doubts
    assert not follow(f"python3 {GATE} && pytest && make && npm test").doubts


@pytest.mark.parametrize(
    ("edit", "changed"),
    [({"inner": "true"}, ["inner"]), ({"pretest": "x"}, ["pretest"]), ({"other": "x"}, [])],
)
def test_only_the_package_scripts_that_run_are_pinned(edit, changed):
    new = json.dumps({"version": "2", "scripts": SCRIPTS | edit}).encode()
    names = follow("npm test").tasks["package.json"]
    assert changed_scripts(FILES["package.json"].encode(), new, names) == changed


PIECES = [*"'\"\\;&|()\n<>$`=*[", " ", " ", "sh", " -c ", "cd ", "..", "/", "eval ", "make", "$a"]


@given(st.lists(st.sampled_from([*PIECES, "a=", "tests/run", "for a in "])).map("".join))
def test_any_string_can_be_followed(text):
    assert follow(text).run <= FILES.keys()
