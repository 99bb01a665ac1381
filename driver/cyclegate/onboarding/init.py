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
from cyclegate.lifecycle.progress import Progress
from cyclegate.onboarding import agent_tables, backlog_paths, templates, trial
from cyclegate.onboarding.detection import LeftOut, detect
from cyclegate.onboarding.facts import checks_nothing
from cyclegate.onboarding.recipes import Gate, Recipe, Step, distinct
from cyclegate.onboarding.survey import Survey
from cyclegate.onboarding.trial import GateTrial, Problem, Tried
from cyclegate.text import decode
from cyclegate.trust.changes import Oid, folders_above

AGENTS_FILE = "AGENTS.md"
_CHANGELOG = re.compile(
    r"(docs?/)?(change-?log|changes|history|news|release[-_]?notes)(\.(md|rst|txt|adoc))?",
    re.IGNORECASE | re.ASCII,
)


class Written(NamedTuple):
    """What ``init`` found and put in the policy."""

    recognised: tuple[str, ...] = ()
    gates: tuple[Gate, ...] = ()
    """The gates that it wrote, with those that it commented out."""
    needs_gate: bool = False
    """Whether no test command was found or given."""
    left_out: tuple[LeftOut, ...] = ()
    notes: tuple[str, ...] = ()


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


class PolicyDraft:
    """A policy that ``init`` writes or appends to, and corrects after trying it."""

    def __init__(
        self,
        repo: Repository,
        layout: Layout,
        *,
        is_new: bool = True,
        gate: str | None = None,
        agent: agent_tables.Choice | None = None,
    ) -> None:
        """Detect the project's tests, or use the command ``gate``. Nothing is written yet."""
        if is_new:
            _require_no_obstacle(repo, layout)
        if gate is not None and checks_nothing(gate):
            raise BadInput(
                f"--gate {gate!r} would check nothing. Give the command that runs the tests."
            )
        self._repo, self._layout, self._agent = repo, layout, agent
        self._path = repo.root / layout.policy
        self._existing = None if is_new else read_bytes(self._path, limits.CONFIG_BYTES)
        self._saved = self._existing
        self._survey = Survey(repo)
        self._recipes, self._left_out = detect(self._survey, gate)
        self._single = self._recipe_for_single_tests()
        self._run_files = "" if self._single.is_guess else self._single.run_files

    def _recipe_for_single_tests(self) -> Recipe:
        """Choose the ecosystem with the most tests, among those whose gate is in the policy."""
        recipes = [recipe for recipe in self._recipes if recipe.run_files]
        if self._existing is not None:
            # A recipe's command relies on the environment that comes with the recipes' gates.
            in_use = {gate.run for gate in parse_policy(self._existing, self._layout.policy).gates}
            if not any(gate.run in in_use for gate in _gates(self._recipes)):
                return Recipe()
        sizes = [len(backlog_paths.test_files(self._survey, recipe)) for recipe in recipes]
        return recipes[sizes.index(max(sizes))] if recipes else Recipe()

    def save(self) -> bool:
        """Write the policy. Returns False if it already had everything."""
        data = self._render(self._recipes)
        parse_policy(data, self._layout.policy)
        if data == self._saved:
            return False
        if self._existing is None:
            write_atomically(self._path, data)
        else:
            self._path.write_bytes(data)
        self._saved = data
        return True

    def _render(self, recipes: Sequence[Recipe]) -> bytes:
        survey, layout = self._survey, self._layout
        data, tests = self._existing, backlog_paths.test_side(survey, layout, recipes)
        if data is None:
            owner = self._repo.config.get("user.email", "").strip()
            changelogs = sorted(filter(_CHANGELOG.fullmatch, survey.tracked))
            read = agent_tables.outside_paths(self._agent, survey.root) if self._agent else []
            data = templates.policy(recipes, owner, layout, changelogs, tests, read).encode()
        if not self._agent:
            return data
        allow = backlog_paths.source(survey, layout, tests)
        policy = parse_policy(data, layout.policy)
        if not (added := agent_tables.render(self._agent, policy, allow, tests, self._run_files)):
            return data
        text = decode(data, layout.policy)
        return (text + added.replace("\n", "\r\n" if "\r\n" in text else "\n")).encode()

    def describe(self) -> Written:
        if self._existing is not None:
            return Written()
        layout, recipes = self._layout, self._recipes
        notes = [recipe.note for recipe in recipes if recipe.note]
        notes += [
            f"{folder}/ already has files of yours, which cycles now can't change. To avoid that, "
            "delete the policy and run `cyclegate init --dir .cyclegate`."
            for folder in (layout.gates, layout.cycles)
            if not layout.root and any(within(path, folder) for path in self._survey.tracked)
        ]
        return Written(
            recognised=tuple(dict.fromkeys(recipe.name for recipe in recipes if recipe.name)),
            gates=_gates(recipes),
            needs_gate=not any(recipe.criterion for recipe in recipes),
            left_out=tuple(self._left_out),
            notes=tuple(notes),
        )

    def try_out(self, progress: Progress) -> Tried:
        """Run the saved policy on the latest commit, and save what that teaches."""
        if not (tip := self._repo.head()):
            advice = "Commit, then run `cyclegate doctor`."
            return Tried(problems=(Problem(f"There is no commit to try it on. {advice}"),))
        tried = self._try(self._recipes, tip, progress)
        if self._existing is None:
            tried = self._try_remedies(tried, tip, progress)
            self._recipes = [_corrected(recipe, tried.gates) for recipe in self._recipes]
        if tried.runs_single_tests is not None:
            self._run_files = self._single.run_files if tried.runs_single_tests else ""
        if not self._path.is_file() or self._path.read_bytes() != self._saved:
            problem = Problem("The policy changed while it was tried. Run `cyclegate doctor`.")
            return tried._replace(problems=(*tried.problems, problem))
        self.save()
        return tried

    def _try_remedies(self, tried: Tried, tip: Oid, progress: Progress) -> Tried:
        """Try the changes that may help a policy with problems, and keep those that do."""
        # If a linter can't be installed, it then fails by itself, and is commented out.
        lenient = [_with_optional_setup(recipe) for recipe in self._recipes]
        if not tried.gates and lenient != self._recipes:
            tried = self._try(lenient, tip, progress)
        if tried.gates and tried.problems and any(each.spare_compile for each in self._recipes):
            built = self._try([_with_spare_compile(each) for each in lenient], tip, progress)
            if built.gates and len(built.problems) < len(tried.problems):
                self._recipes = [_with_spare_compile(recipe) for recipe in self._recipes]
                return built
        return tried

    def _try(self, recipes: Sequence[Recipe], tip: Oid, progress: Progress) -> Tried:
        policy = parse_policy(self._render(recipes), self._layout.policy)
        is_new = self._existing is None
        optional = [gate.name for gate in _gates(recipes) if gate.optional and is_new]
        samples = backlog_paths.samples(self._survey, self._single) if self._agent else []
        factory = trial.factory(self._repo, policy, tip, progress)
        return trial.try_policy(factory, policy, optional, self._single.run_files, samples)


def _gates(recipes: Sequence[Recipe]) -> tuple[Gate, ...]:
    return distinct(recipe.gates for recipe in recipes)


def _with_optional_setup(recipe: Recipe) -> Recipe:
    if not (recipe.setup.run and any(gate.optional for gate in recipe.gates)):
        return recipe
    return replace(recipe, setup=replace(recipe.setup, run=f"({recipe.setup.run} || true)"))


def _with_spare_compile(recipe: Recipe) -> Recipe:
    return replace(recipe, compile=Step(recipe.spare_compile)) if recipe.spare_compile else recipe


def _corrected(recipe: Recipe, trials: Sequence[GateTrial]) -> Recipe:
    """Comment out the optional gates that can't pass, and require the lists or counts that came."""
    gates = []
    for gate in recipe.gates:
        tried = next((each for each in trials if each.name == gate.name), GateTrial(gate.name))
        if gate.optional and tried.fault:
            gate = replace(gate, off=tried.fault)
        if tried.tests is not None:
            gate = replace(gate, junit=True)
        elif tried.failure_count and recipe.criterion:
            gate = replace(gate, run=tried.failure_count.required_of(gate.run))
        gates.append(gate)
    if gates and all(gate.off for gate in gates):
        return replace(recipe, name="", gates=tuple(gates), fixers=(), setup=Step())
    return replace(recipe, gates=tuple(gates))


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
