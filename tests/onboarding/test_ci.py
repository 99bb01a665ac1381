"""Which of the commands in a project's CI become gates, and which are left out."""

import json
import textwrap

import pytest

from cyclegate.git.repository import Repository
from cyclegate.onboarding.detection import detect
from cyclegate.onboarding.survey import Survey
from tests.world import World

GO = {"go.mod": ""}
RUST = {"Cargo.toml": ""}
PYTHON = {"tests/test_a.py": "def test_a(): ...", "requirements.txt": "mypy==1.2.3\n"}
WORKFLOW = ".github/workflows/ci.yml"


def node(**scripts):
    return {"package.json": json.dumps({"scripts": {"test": "jest", **scripts}})}


def workflow(*steps, on="[push]", job="check", keys=""):
    items = "".join(f"\n      - {textwrap.indent(step, ' ' * 8).lstrip()}" for step in steps)
    return f"on: {on}\njobs:\n  {job}:\n    {keys}\n    steps:{items}\n"


@pytest.fixture
def found(tmp_path):
    """Return the gates after the first, which runs the tests, and what is left out."""

    def of(files):
        world = World(tmp_path)
        world.git("init", "-q")
        world.write(files)
        detected = detect(Survey(Repository.find(tmp_path)))
        of.setup = " ".join(recipe.setup.run for recipe in detected.recipes)
        gates = [gate.run for recipe in detected.recipes for gate in recipe.gates]
        return gates[1:], [each.command for each in detected.left_out]

    return of


@pytest.mark.parametrize(
    ("files", "step", "gates"),
    [
        (GO, "run: go vet ./... && go test -race ./...", ["go vet ./..."]),
        (GO, "uses: golangci/golangci-lint-action@v6\nwith: {args: -v}", ["golangci-lint run -v"]),
        (GO, 'run: test -z "$(gofmt -s -l .)"', ["! gofmt -s -l . | grep -v ^vendor/"]),
        (GO, "run: |\n  # It's slow.\n  go vet \\\n    ./a # All of it", ["go vet ./a"]),
        (
            RUST,
            "run: cargo +stable clippy -- -D warnings",
            ["cargo --offline clippy -- -D warnings"],
        ),
        (
            RUST,
            "run: cargo doc\nenv: {A: b c, T: '${{ secrets.T }}'}",
            ["A='b c' cargo --offline doc"],
        ),
        (PYTHON, "run: uv run --frozen python -m mypy src", ["mypy src"]),
        (PYTHON, "run: pip install . && pytest -x", []),
        (PYTHON, "uses: psf/black@stable", ["black --check --diff ."]),
        (
            PYTHON | {"tox.ini": "[testenv:t]\ncommands = mypy {posargs:a}"},
            "run: tox -e t",
            ["mypy a"],
        ),
        (node(build="tsc"), "run: npm ci && npm run build --if-present", ["npm run build"]),
        (node(lint="eslint ."), "run: npm test", []),
        (node(unit="jest"), "run: npm run unit", []),
        (GO | {"Makefile": "all:\n\tcc a.c\npublish:\n\tscp a b:"}, "run: make all", ["make all"]),
        (GO | {"Makefile": "ci-test:\n\tgo test ./..."}, "run: make ci-test", []),
        (GO | {"a/Makefile": ""}, "run: make lint\nworking-directory: a", ["cd a && make lint"]),
        (GO | {"a/go.mod": ""}, "run: cd a && go test ./...", ["cd a && go test -json ./..."]),
        (GO | {"unittest.sh": "cc a.c"}, "run: ./unittest.sh", ["./unittest.sh"]),
        (GO | {"e2e/a.bats": ""}, "run: bats e2e", ["bats --tap e2e"]),
        (
            PYTHON | {"tox.ini": "[tox]\nenvlist = py3{1,2}, t\n[testenv:t]\ncommands = mypy a"},
            "run: tox",
            ["mypy a"],
        ),
    ],
)
def test_builds_linters_and_type_checkers_become_gates(found, files, step, gates):
    assert found(files | {WORKFLOW: workflow("uses: actions/checkout@v4", step)}) == (gates, [])


@pytest.mark.parametrize(
    ("files", "command"),
    [
        (RUST, "cargo publish"),
        (RUST, "cargo +nightly clippy"),
        (RUST, "cargo build --target wasm32-wasi"),
        (GO, "GOOS=windows go build"),
        (GO, "go vet ./... || true"),
        (GO, "go vet ${{ inputs.what }}"),
        (GO, "./scripts/something"),
        (GO | {"Makefile": "all: up\nup:\n\tdocker push a"}, "make all"),
        (GO | {"test.sh": "twine upload dist/*"}, "./test.sh"),
        (node(build="tsc", postbuild="npm publish"), "npm run build"),
        (node(lint="npm run fix", fix="eslint --fix ."), "npm run lint"),
        (node(build="tsc"), "npm run build && npm publish --otp '1'"),
        (PYTHON, "black ."),
        (PYTHON, "nox -s lint"),
        (PYTHON, "ctest"),
        (PYTHON | {"a/b": ""}, "cd a && cargo test"),
        (node() | {"a/package.json": "{}"}, "cd a && npm test"),
        ({"pom.xml": ""}, "mvn -B checkstyle:check"),
        (GO | {"a/Makefile": "all:\n\tdocker push a"}, "cd a && make all"),
        (GO | {"a/test.sh": "twine upload dist/*"}, "cd a && ./test.sh"),
        (
            node(build="tsc") | {"a/package.json": '{"scripts": {"build": "vercel"}}'},
            "cd a && npm run build",
        ),
    ],
)
def test_what_publishes_or_cannot_judge_is_left_out_and_listed(found, files, command):
    gates, left_out = found(files | {WORKFLOW: workflow(f"run: {json.dumps(command)}")})
    assert gates == [] and len(left_out) == 1 and left_out[0] in command


@pytest.mark.parametrize(
    "text",
    [
        workflow("run: go vet", on="{push: {tags: ['v*']}}"),
        workflow("run: go vet", on="release"),
        workflow("run: go vet", job="deploy-docs"),
        workflow("run: go vet", keys="environment: production"),
        workflow("run: go vet", keys="name: Publish the site"),
        workflow("run: go vet\ncontinue-on-error: true"),
        workflow("run: cd build && go vet"),
        "on: [push",
        "on: " + "[" * 5000,
    ],
    ids=range(9),
)
def test_only_what_every_change_must_pass_is_a_gate(found, text):
    gates, left_out = found(GO | {WORKFLOW: text})
    assert (gates, len(left_out)) == ([], 1)


@pytest.mark.parametrize("text", ["", "[]", "on: push\njobs: {a: 1, b: {steps: [1, {run: {}}]}}"])
def test_a_workflow_of_the_wrong_shape_gives_nothing(found, text):
    assert found(GO | {WORKFLOW: text, ".gitlab-ci.yml": text})[0] == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_gitea_matrix_gives_a_gate_for_each_task(found, encoding):
    text = workflow(
        "run: npm run ${{ matrix.task }}", keys="strategy: {matrix: {task: [test, tsc]}}"
    )
    files = {".gitea/workflows/a.yaml": text.replace("\n", "\r\n").encode(encoding)}
    assert found(node(tsc="tsc") | files) == (["npm run tsc"], [])


def test_a_matrix_may_include_its_tasks_one_by_one(found):
    matrix = "strategy: {matrix: {include: [{task: vet}, {task: build}, {os: mac}]}}"
    text = workflow("run: go ${{ matrix.task }}", keys=matrix)
    assert found(GO | {WORKFLOW: text}) == (["go vet", "go build"], [])


def test_gitlab_jobs_inherit_their_scripts_and_environments(found):
    pipeline = """
        .vet: &vet {script: [go vet ./...]}
        .live: {environment: production, extends: .live}
        a: {<<: *vet}
        b: {extends: .live, script: go build ./b}
        c: {script: [!reference [.vet, script], [go build ./c]]}
        d: {script: go build ./d, allow_failure: true}
        e: {script: go build ./e, stage: deploy}
    """.replace("        ", "")
    gates, left_out = found(GO | {".gitlab-ci.yml": pipeline})
    assert gates == ["go vet ./...", "go build ./c"]
    assert {"the job b", "the job d", "the job e"} <= set(left_out)


def test_a_python_checker_is_installed_at_the_projects_version(found):
    found(PYTHON | {WORKFLOW: workflow("run: mypy")})
    assert "pip install -q mypy==1.2.3" in found.setup
