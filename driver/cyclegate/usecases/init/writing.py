"""Writing the first policy, and the section for AGENTS.md. Neither replaces anything."""

import os
import shlex
import stat
from collections.abc import Sequence
from typing import NamedTuple

from cyclegate.core import limits
from cyclegate.core.changes import folders_above
from cyclegate.core.errors import BadInput, Refused
from cyclegate.core.layout import LAYOUTS, Layout
from cyclegate.core.patterns import within
from cyclegate.core.text import decode
from cyclegate.effects.files import read_bytes, write_whole
from cyclegate.effects.git import checkout, trees
from cyclegate.effects.git.repository import Repository
from cyclegate.usecases.init import texts
from cyclegate.usecases.init.ecosystems import is_idle, recognise
from cyclegate.usecases.init.recipe import Gate, Survey
from cyclegate.usecases.project import parse_policy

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
            f"--dir can't be {folder}: the driver looks only at the top and in .cyclegate. "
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
    text = texts.policy(recipes, gates or [Gate("tests", unset_gate(layout))], owner)
    parse_policy(text.encode(), layout.policy)
    write_whole(repo.root / layout.policy, text.encode())
    notes = [note for recipe in recipes for note in recipe.notes]
    notes += [
        f"{folder}/ has files of yours, and is now off limits to cycles. To keep it open, "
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
            f"There is a policy already, and it is left as it is. Edit {found.policy}, "
            "and check it with `cyclegate doctor`.",
            code="policy-exists",
        )
    for folder in (*folders_above(layout.policy), layout.cycles):
        if checkout.kind(repo.root, folder) not in (0, stat.S_IFDIR):
            advice = "Move it" if layout.root else "Run `cyclegate init --dir .cyclegate`"
            raise Refused(f"{folder} is in the way: the driver needs a folder there. {advice}.")


def commit_command(repo: Repository, paths: Sequence[str]) -> str:
    """As it would be typed in the current folder. It leaves alone whatever else is staged."""
    names = shlex.join(os.path.relpath(repo.root / path) for path in paths)
    is_ignored = repo.git.attempt("--no-literal-pathspecs", "check-ignore", *paths).status == 0
    add = "git add -f" if is_ignored else "git add"
    return f"{add} {names} && git commit -m 'Add the cyclegate policy' {names}"


def add_agents_section(repo: Repository, layout: Layout) -> bool:
    """False if the file has the section already."""
    path, section = repo.root / AGENTS_FILE, texts.agents_section(layout)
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
