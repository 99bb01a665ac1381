"""``cyclegate init``: writes the first policy, or appends to it and to AGENTS.md."""

import os
import re
import shlex
import stat
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from cyclegate.config import limits
from cyclegate.config.layout import LAYOUTS, Layout
from cyclegate.config.patterns import within
from cyclegate.engine.project import parse_policy
from cyclegate.errors import BadInput, Refused
from cyclegate.files import read_bytes, write_atomically
from cyclegate.git import checkout, trees
from cyclegate.git.repository import Repository
from cyclegate.onboarding import agent_tables, templates
from cyclegate.onboarding.facts import checks_nothing
from cyclegate.onboarding.recipes import Gate, distinct, recognise
from cyclegate.onboarding.survey import Survey, head_for
from cyclegate.text import decode
from cyclegate.trust.changes import folders_above

AGENTS_FILE = "AGENTS.md"
_CHANGELOG = re.compile(
    r"(docs?/)?(change-?log|changes|history|news|release[-_]?notes)(\.(md|rst|txt|adoc))?",
    re.IGNORECASE | re.ASCII,
)


class Written(NamedTuple):
    """What ``init`` found and put in the policy."""

    recognised: tuple[str, ...]
    gates: tuple[Gate, ...]
    """Empty if no test command was found or given."""
    notes: tuple[str, ...]


def layout_in(folder: str | None) -> Layout:
    """Return the layout that ``--dir`` selects."""
    name = os.path.normpath(folder or ".")
    layout = Layout("" if name == "." else f"{name}/")
    if layout not in LAYOUTS:
        raise BadInput(
            f"--dir can't be {folder}: cyclegate only looks in the root and in .cyclegate. "
            "Use `--dir .cyclegate`, or leave it out."
        )
    return layout


def existing_layout(repo: Repository) -> Layout | None:
    """Return the layout of a policy that exists already, on disk or in the last commit."""
    head = repo.head()
    committed = trees.entries(repo.git, head, [each.policy for each in LAYOUTS]) if head else {}
    for layout in LAYOUTS:
        if layout.policy in committed or os.path.lexists(repo.root / layout.policy):
            return layout
    return None


def write_policy(repo: Repository, layout: Layout, gate: str | None = None) -> Written:
    """Detect the project's tests, or use the command ``gate``, and write a policy for them."""
    _require_no_obstacle(repo, layout)
    if gate is not None and checks_nothing(gate):
        raise BadInput(
            f"--gate {gate!r} would check nothing. Give the command that runs the tests."
        )
    survey = Survey(repo)
    recipes = recognise(survey)
    found = [Gate("tests", gate)] if gate else distinct(recipe.gates for recipe in recipes)
    gates = tuple(replace(each, head=head_for(survey.with_scripts(each.run))) for each in found)
    owner = repo.config.get("user.email", "").strip()
    changelogs = sorted(filter(_CHANGELOG.fullmatch, survey.tracked))
    text = templates.policy(recipes, gates, owner, layout, changelogs)
    parse_policy(text.encode(), layout.policy)
    write_atomically(repo.root / layout.policy, text.encode())
    notes = [recipe.note for recipe in recipes if recipe.note]
    notes += [
        f"{folder}/ already has files of yours, which cycles now can't change. To avoid that, "
        "delete the policy and run `cyclegate init --dir .cyclegate`."
        for folder in (layout.gates, layout.cycles)
        if not layout.root and any(within(path, folder) for path in survey.tracked)
    ]
    return Written(tuple(recipe.name for recipe in recipes if recipe.name), gates, tuple(notes))


def _require_no_obstacle(repo: Repository, layout: Layout) -> None:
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


def add_agent(repo: Repository, layout: Layout, choice: agent_tables.Choice) -> bool:
    """Append the agent and ``[backlog]`` to the policy. Returns False if it has both already."""
    path, survey = repo.root / layout.policy, Survey(repo)
    data = read_bytes(path, limits.CONFIG_BYTES)
    policy = parse_policy(data, layout.policy)
    # A recipe's test command relies on the environment that comes with that recipe's gates.
    recipes, gates = recognise(survey), {gate.run for gate in policy.gates}
    is_in_use = any(gate.run in gates for recipe in recipes for gate in recipe.gates)
    run = next((recipe.run_files for recipe in recipes if recipe.run_files and is_in_use), "")
    if added := agent_tables.render(choice, policy, survey, layout, run):
        text = decode(data, layout.policy)
        data = (text + added.replace("\n", "\r\n" if "\r\n" in text else "\n")).encode()
        parse_policy(data, layout.policy)
        path.write_bytes(data)
    return bool(added)


def commit_command(repo: Repository, paths: Sequence[str]) -> str:
    """Return a shell command that commits only these paths, run from the current folder."""
    names = shlex.join(os.path.relpath(repo.root / path) for path in paths)
    is_ignored = repo.git.attempt("--no-literal-pathspecs", "check-ignore", *paths).status == 0
    add = "git add -f" if is_ignored else "git add"
    return f"{add} {names} && git commit -m 'Add the cyclegate policy' {names}"


def add_agents_section(repo: Repository, layout: Layout) -> bool:
    """Append the cyclegate section to AGENTS.md. Returns False if it is there already."""
    path, section = repo.root / AGENTS_FILE, templates.agents_section(layout)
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
