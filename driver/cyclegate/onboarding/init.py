"""Writing the first policy, and the section for AGENTS.md. Neither replaces anything.

The policy and the section for AGENTS.md, as text.
"""

import os
import shlex
import stat
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files
from string import Template
from typing import NamedTuple

from cyclegate.config import limits
from cyclegate.config.layout import LAYOUTS, Layout
from cyclegate.config.patterns import within
from cyclegate.engine.project import parse_policy
from cyclegate.errors import BadInput, Refused
from cyclegate.files import read_bytes, write_whole
from cyclegate.git import checkout, trees
from cyclegate.git.repository import Repository
from cyclegate.onboarding.recipes import Gate, Recipe, Survey, is_idle, recognise
from cyclegate.text import as_toml, decode
from cyclegate.trust.changes import folders_above

_WIDTH = 100
_WHY = {
    "PATH": "Lets commands find the virtual environment without activating it.",
    "PYTHONPATH": "Makes the tests import the work, not an installed copy.",
    "PYTEST_ADDOPTS": "Makes criteria that run pytest write a JUnit report too. Remove this if "
    "one of them runs pytest and expects it to fail.",
    "UV_NO_SYNC": "Stops `uv run` from updating the environment, as it has no network.",
    "CI": "Stops test runners from watching files, prompting or updating snapshots.",
}


def agents_section(layout: Layout) -> str:
    return _template("agents.md.in").substitute(root=layout.root)


def policy(recipes: Sequence[Recipe], gates: Sequence[Gate], owner: str | None) -> str:
    criteria = [recipe.criterion for recipe in recipes] or [("make", "test")]
    return _template("policy.toml.in").substitute(
        owner=f"owner = {as_toml(owner)}" if owner else '# owner = "you@example.com"',
        protect="\n".join(_protect(recipes)),
        gates="\n\n".join("\n".join(_gate(gate)) for gate in gates),
        workspace="\n".join(_workspace(recipes)),
        acceptance=f"[{', '.join(map(as_toml, criteria))}]",
    )


def _template(name: str) -> Template:
    return Template(files(__package__).joinpath(name).read_text("utf-8"))


def _protect(recipes: Sequence[Recipe]) -> Iterator[str]:
    yield "protect = ["
    for recipe in recipes:
        yield f"    # {recipe.name}"
        yield from _items(recipe.runner)
    if shared := [path for recipe in recipes for path in recipe.share]:
        yield "    # Shared or installed, and never part of the work"
        yield from _items(shared)
    if manifests := [path for recipe in recipes for path in recipe.manifests]:
        yield from _comment(
            "These list dependencies, and can also switch tests off. To let cycles bump "
            "dependencies, remove the file here, have `setup` below install them, and read its diff "
            "in each review.",
            indent="    ",
        )
        yield from _items(manifests)
    yield "]"


def _gate(gate: Gate) -> Iterator[str]:
    yield "[[gates]]"
    yield f"name = {as_toml(gate.name)}"
    if not isinstance(gate.run, str):
        yield '# EDIT THIS: no cycle runs until this is your test command, e.g. "make test"'
    yield f"run = {as_toml(gate.run)}"
    yield f"timeout = {as_toml(gate.timeout)}"
    if gate.junit:
        yield "# Exit 0 isn't enough: no test that passed before may vanish or turn skipped."
        yield "junit = true"


def _workspace(recipes: Sequence[Recipe]) -> Iterator[str]:
    yield "# Ignored paths shared from your checkout. Commands can't change your copy."
    yield f"share = {as_toml([path for recipe in recipes for path in recipe.share])}"
    installing = [recipe for recipe in recipes if recipe.setup]
    yield ""
    if installing:
        yield from _comment(
            "Runs first in each workspace. It downloads only if your checkout has no packages to "
            "share, or the work changed the dependencies. You can narrow `network` to the hosts "
            "of your package index."
        )
        steps = [recipe.setup for recipe in installing]
        run = steps[0] if len(steps) == 1 else " && ".join(f"({step})" for step in steps)
        yield from ("[workspace.setup]", f"run = {as_toml(run)}", 'network = ["*"]')
        names = {name for recipe in installing for name in recipe.setup_env if name in os.environ}
        if names:
            yield f"pass_env = {as_toml(sorted(names))}"
    else:
        yield "## Runs first in each workspace, to install what the gates need."
        yield from ("# [workspace.setup]", '# run = "make install"', '# network = ["*"]')
    if env := {name: value for recipe in recipes for name, value in recipe.env.items()}:
        yield from ("", "[workspace.env]")
        for name, value in env.items():
            yield from _comment(_WHY[name])
            yield f"{name} = {as_toml(value)}"


def _comment(text: str, indent: str = "") -> list[str]:
    mark = f"{indent}# "
    return textwrap.wrap(text, _WIDTH, initial_indent=mark, subsequent_indent=mark)


def _items(paths: Iterable[str]) -> list[str]:
    lines: list[str] = []
    for item in (f" {as_toml(path)}," for path in dict.fromkeys(paths)):
        if not lines or len(lines[-1] + item) > _WIDTH:
            lines.append("   ")
        lines[-1] += item
    return lines


AGENTS_FILE = "AGENTS.md"


class Written(NamedTuple):
    recognised: tuple[str, ...]
    gates: tuple[Gate, ...]
    """Empty if the owner has yet to give one."""
    notes: tuple[str, ...]


def layout_in(folder: str | None) -> Layout:
    name = os.path.normpath(folder or ".")
    layout = Layout("" if name == "." else f"{name}/")
    if layout not in LAYOUTS:
        raise BadInput(
            f"--dir can't be {folder}: cyclegate only looks in the root and in .cyclegate. "
            "Give `--dir .cyclegate`, or leave it out."
        )
    return layout


def existing_layout(repo: Repository) -> Layout | None:
    """Where there is a policy already, on disk or in the last commit."""
    head = repo.head()
    committed = trees.entries(repo.git, head, [each.policy for each in LAYOUTS]) if head else {}
    for layout in LAYOUTS:
        if layout.policy in committed or os.path.lexists(repo.root / layout.policy):
            return layout
    return None


def unset_gate(layout: Layout) -> tuple[str]:
    """No program has this name, so a cycle stops before its build, with the name in the message."""
    return (f"The test command in {layout.policy}",)


def write_policy(repo: Repository, layout: Layout, gate: str | None = None) -> Written:
    _require_room(repo, layout)
    if gate is not None and is_idle(gate):
        raise BadInput(
            f"--gate {gate!r} would check nothing. Give the command that runs the tests."
        )
    survey = Survey(repo)
    recipes = recognise(survey)
    gates = (Gate("tests", gate),) if gate else tuple(recipe.gate for recipe in recipes)
    owner = repo.config.get("user.email", "").strip()
    text = policy(recipes, gates or [Gate("tests", unset_gate(layout))], owner)
    parse_policy(text.encode(), layout.policy)
    write_whole(repo.root / layout.policy, text.encode())
    notes = [note for recipe in recipes for note in recipe.notes]
    notes += [
        f"{folder}/ already has files of yours, which cycles now can't change. To avoid that, "
        "delete the policy and run `cyclegate init --dir .cyclegate`."
        for folder in (layout.gates, layout.cycles)
        if not layout.root and any(within(path, folder) for path in survey.tracked)
    ]
    return Written(tuple(recipe.name for recipe in recipes), gates, tuple(notes))


def _require_room(repo: Repository, layout: Layout) -> None:
    if repo.is_bare:
        raise BadInput("This repository is bare. Run `cyclegate init` in a checkout of it.")
    if found := existing_layout(repo):
        raise Refused(
            f"Nothing was written, because a policy already exists. Edit {found.policy}, "
            "and check it with `cyclegate doctor`.",
            code="policy-exists",
        )
    for folder in (*folders_above(layout.policy), layout.cycles):
        if checkout.kind(repo.root, folder) not in (0, stat.S_IFDIR):
            advice = "Move it" if layout.root else "Run `cyclegate init --dir .cyclegate`"
            raise Refused(f"{folder} isn't a folder, and cyclegate needs one there. {advice}.")


def commit_command(repo: Repository, paths: Sequence[str]) -> str:
    """As it would be typed in the current folder. It leaves alone whatever else is staged."""
    names = shlex.join(os.path.relpath(repo.root / path) for path in paths)
    is_ignored = repo.git.attempt("--no-literal-pathspecs", "check-ignore", *paths).status == 0
    add = "git add -f" if is_ignored else "git add"
    return f"{add} {names} && git commit -m 'Add the cyclegate policy' {names}"


def add_agents_section(repo: Repository, layout: Layout) -> bool:
    """False if the file has the section already."""
    path, section = repo.root / AGENTS_FILE, agents_section(layout)
    data = read_bytes(path, limits.TEXT_BYTES) if path.exists() else b""
    text = decode(data, AGENTS_FILE)
    if section.partition("\n")[0] in text:
        return False
    if b"\0" in data:
        raise BadInput(f"{AGENTS_FILE} isn't UTF-8, so nothing was added. Save it as UTF-8.")
    gap = "" if not text else "\n" if text.endswith("\n") else "\n\n"
    with path.open("a", encoding="utf-8", newline="\r\n" if "\r\n" in text else "\n") as file:
        file.write(gap + section)
    return True
