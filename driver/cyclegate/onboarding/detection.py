"""Gathers a project's recipes: those of its ecosystems, its ``test`` script and its CI."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from importlib.resources import files
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from cyclegate.config import commands
from cyclegate.onboarding import ci, facts, node, tox
from cyclegate.onboarding.recipes import Gate, Recipe, Step, Values, catalogue
from cyclegate.onboarding.survey import Survey, head_for
from cyclegate.trust.task_files import parse_makefile

_UNKNOWN = "it isn't a check that cyclegate knows"
_ASSIGNMENTS = re.compile(r"""(?:\w+=(?:"[^"]*"|'[^']*'|\S)* +)*""")


class Rule(Recipe, frozen=True):
    """An entry of ``ci_checks.toml``."""

    command: str = ""
    """A pattern for the whole command."""
    it: str = ""
    """A pattern to find in the command, or in the scripts and make targets that it runs."""
    unless_it: str = "$^"
    left_out: str = ""
    """Why such a command isn't a gate."""


class Rules(Struct, frozen=True):
    launchers: list[str]
    actions: dict[str, str]
    rules: list[Rule]


class LeftOut(NamedTuple):
    command: str
    reason: str


class Detected(NamedTuple):
    recipes: list[Recipe]
    left_out: list[LeftOut]


def rules() -> Rules:
    data = files(__package__).joinpath("ci_checks.toml").read_bytes()
    return msgspec.toml.decode(data, type=Rules)


def detect(survey: Survey, gate: str | None = None) -> Detected:
    """Return the recipes that apply to a checkout, and the commands that got no gate.

    If the owner gives a ``gate``, it is the only one.
    """
    detector = _Detector(survey)
    for recipe in catalogue():
        if detector.add(recipe) and recipe.splits_test_script:
            detector.add_test_script()
    if gate is not None:
        given = Gate("tests", gate, head=head_for(survey.with_scripts(gate)))
        others = [replace(recipe, gates=(), run_files="") for recipe in detector.recipes]
        return Detected([*others, Recipe(gates=(given,), criterion=gate)], [])
    steps = ci.steps(survey)
    # A lint script that the project's CI never runs may not have worked for years.
    if all(step.left_out for step in steps) and node.steps(survey, "lint"):
        steps.append(ci.Step("npm run lint"))
    for step in steps:
        detector.add_ci_step(step)
    return Detected(detector.recipes, list(dict.fromkeys(detector.left_out)))


class _Detector:
    def __init__(self, survey: Survey) -> None:
        self.values = Values(survey)
        self.recipes: list[Recipe] = []
        self.left_out: list[LeftOut] = []
        self._survey = survey
        self._rules = rules()
        self._covered: set[str] = set()
        """The commands that a gate already runs."""

    def add(self, recipe: Recipe, *, optional: bool = False) -> bool:
        """Add a recipe if it applies, unless it only repeats a gate. Return whether it applied."""
        is_taken = recipe.role and any(each.role == recipe.role for each in self.recipes)
        if is_taken or not self.values.match(recipe):
            return False
        recipe = self.values.fill_in(recipe)
        gates = [gate for each in self.recipes for gate in each.gates]
        if recipe.gates and {gate.run for gate in recipe.gates} <= {gate.run for gate in gates}:
            return True
        taken = [commands.CRITERION, *(gate.name for gate in gates)]
        has_tests = any(each.criterion for each in self.recipes)
        named = tuple(
            replace(
                gate,
                name=_free_name(gate.name, taken),
                head=head_for(self._survey.with_scripts(gate.run)),
                optional=(optional or gate.optional) and has_tests,
            )
            for gate in recipe.gates
        )
        self.recipes.append(replace(recipe, gates=named))
        return True

    def add_test_script(self) -> None:
        """Add a gate for each step of the ``test`` script. Those before the tests may be builds."""
        steps = node.steps(self._survey, "test")
        self._covered.update(steps)
        runners = {step: runner for step in steps if (runner := node.runner_of(step))}
        if not runners:
            self._add_whole_script()
            return
        last = steps.index([*runners][-1])
        for step, runner in runners.items():
            self.add(node.runner_recipe(self._survey, runner, step))
        for index, step in enumerate(steps):
            is_build = re.match(r"tsc\b(?!.*--noEmit)|rimraf|rm|cp|mkdir|shx|del", step)
            if step in runners or (not is_build and self._add_by_rule(ci.Step(step))):
                continue
            run = f"{{{{exec}}}} {step}"
            if index < last:
                self.add(Recipe(compile=Step(run=run)))
            else:
                name = commands.program(step) or "test"
                self.add(Recipe(gates=(Gate(name, run, optional=True),)))

    def _add_whole_script(self) -> None:
        """Add a script that names no runner, and beside it the runner that it seems to wrap."""
        is_wrapper = False
        for runner in node.runners():
            if runner.behind_wrapper and not is_wrapper:
                recipe = node.runner_recipe(self._survey, runner, runner.alone)
                is_wrapper = self.add(replace(recipe, when=runner.behind_wrapper))
        run = "{{npm}} test" if self.values["test_script"] else "{{test_all}}"
        gate = Gate("{{npm}}", run, optional=is_wrapper)
        self.add(Recipe(gates=(gate,), criterion="{{npm}} test"))

    def add_ci_step(self, step: ci.Step) -> None:
        if step.left_out:
            self.left_out.append(LeftOut(step.text.removeprefix(ci.ACTION), step.left_out))
            return
        step = self._plain(step)
        parts = node.steps(self._survey, node.script_called(step.text)) or [step.text]
        if not step.text or (not step.folder and self._covered.issuperset(parts)):
            return
        for name in tox.environments(self._survey, step.text):
            for line in tox.setting(self._survey, "commands", name):
                inner = self._plain(step._replace(text=line.strip()))
                self._add_or_leave_out(inner, tox.packages(self._survey, name))
        self._add_or_leave_out(step)

    def _plain(self, step: ci.Step) -> ci.Step:
        """Return a step without its launcher, and with an action replaced by what it runs."""
        text = step.text
        if text.startswith(ci.ACTION):
            action, _, arguments = text.removeprefix(ci.ACTION).partition(" ")
            known = self._rules.actions.get(action.lower())
            text = f"{known} {arguments}".strip() if known else ci.ACTION + action
        variables = _ASSIGNMENTS.match(text)
        assert variables
        launchers = "|".join(self._rules.launchers)
        text = re.sub(f"^({launchers})+", "", text[variables.end() :])
        return step._replace(text=text, before=step.before + variables[0])

    def _add_or_leave_out(self, step: ci.Step, packages: Sequence[str] = ()) -> None:
        if not self._add_by_rule(step, packages):
            self.left_out.append(LeftOut(step.text.removeprefix(ci.ACTION), _UNKNOWN))

    def _add_by_rule(self, step: ci.Step, packages: Sequence[str] = ()) -> bool:
        """Apply the first rule that fits a command. Return False if there is none."""
        everything = "\n".join([step.before + step.text, *self._commands_behind(step)])
        for rule in self._rules.rules:
            match = re.fullmatch(rule.command, step.text)
            if not match or not re.search(rule.it, everything, re.MULTILINE):
                continue
            if re.search(rule.unless_it, everything):
                continue
            values = match.groupdict("")
            wanted = [*packages, facts.pinned(self._survey, values.get("check", ""))]
            values |= {"command": step.text, "before": step.before, "packages": shlex.join(wanted)}
            if self.add(replace(rule, values={**values}), optional=True):
                if rule.left_out:
                    self.left_out.append(LeftOut(step.text.removeprefix(ci.ACTION), rule.left_out))
                return True
        return False

    def _commands_behind(self, step: ci.Step) -> Iterator[str]:
        """Yield the text of the package scripts, files and make targets that a step runs."""

        def text_of(*names: str) -> str:
            paths = (posixpath.normpath(posixpath.join(step.folder, name)) for name in names)
            return self._survey.text(*paths)

        words = step.text.split()
        yield from node.steps(self._survey, node.script_called(step.text), step.folder)
        yield text_of(*words[:2])
        if words[:1] == ["make"]:
            yield from parse_makefile(text_of(*facts.MAKEFILES)).commands(words[1:])


def _free_name(name: str, taken: Sequence[str]) -> str:
    stem = re.sub(r"\W+", "-", name).strip("-") or "check"
    candidates = [stem, *(f"{stem}-{number}" for number in range(2, len(taken) + 2))]
    return next(each for each in candidates if each not in taken)
