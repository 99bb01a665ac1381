"""The recipes in ``ecosystems.toml``, and how their clues and values are worked out.

Nothing here knows any ecosystem. To support another, add a recipe to that file, whose header
explains clues and values.
"""

import re
import shlex
import shutil
from collections.abc import Iterable, Sequence
from importlib.resources import files
from typing import TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from cyclegate.config.policy import Head
from cyclegate.onboarding.facts import FACTS
from cyclegate.onboarding.survey import Survey

Words = tuple[str, ...]
T = TypeVar("T")

_VALUE = re.compile(r"\{\{(\w+)\}\}")
_WORD_WITH_VALUE = re.compile(r"( *)(\S*?)\{\{(\w+)\}\}(\S*)")


class Gate(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    run: str
    timeout: str = "10m"
    junit: bool = False
    head: Head | None = None
    optional: bool = False
    """Whether the policy is of use without it, so that ``init`` may comment it out."""
    off: str = ""
    """Why it is commented out."""


class Step(Struct, frozen=True, forbid_unknown_fields=True):
    """A recipe's part of ``setup``, ``cache`` or ``compile`` in the policy."""

    run: str = ""
    inputs: Words = ()
    outputs: Words = ()
    network: Words = ()
    pass_env: Words = ()
    """Each is written only if it is set when ``init`` runs."""


class Recipe(Struct, frozen=True, forbid_unknown_fields=True):
    """When an entry of ``ecosystems.toml`` applies, and the settings that it adds."""

    name: str = ""
    """What ``init`` says that it recognised."""
    role: str = ""
    """Of the recipes that have the same role, only the first that applies is used."""
    needs: Words = ()
    """All of these clues must hold."""
    when: Words = ()
    """One of these must hold, if there are any."""
    unless: Words = ()
    """None of these may hold."""
    values: dict[str, str | Words] = {}
    gates: tuple[Gate, ...] = ()
    fixers: Words = ()
    criterion: str = ""
    """How a typical criterion starts."""
    run_files: str = ""
    """The command that runs only the test files ``{files}``. Without one, a gate's is used."""
    is_guess: bool = False
    """Whether ``run_files`` relies on a habit, and so is written only once it has worked."""
    test_files: Words = ()
    """The files that hold the ecosystem's tests."""
    tests: Words = ()
    """The rest of its test side: helpers, fixtures, snapshots and the checkers' settings."""
    protect: Words = ()
    """The files that decide which tests run, and how."""
    manifests: Words = ()
    """The files that list dependencies. They are protected, and a cycle can be granted them."""
    share: Words = ()
    setup: Step = Step()
    cache: Step = Step()
    compile: Step = Step()
    spare_compile: str = ""
    """A build that becomes part of ``compile`` only if the tests can't pass without it."""
    env: dict[str, str] = {}
    note: str = ""
    splits_test_script: bool = False
    """Whether the gates of package.json's ``test`` script come at this point."""


class _Catalogue(Struct):
    recipes: list[Recipe]


def catalogue() -> list[Recipe]:
    data = files(__package__).joinpath("ecosystems.toml").read_bytes()
    return msgspec.toml.decode(data, type=_Catalogue).recipes


def distinct(groups: Iterable[Iterable[T]]) -> tuple[T, ...]:
    """Join several recipes' lists, keeping the first of each item."""
    return tuple(dict.fromkeys(item for group in groups for item in group))


def merge_steps(steps: Sequence[Step]) -> Step:
    """Join several recipes' parts of a step into one, which stops at the first failure."""
    return Step(
        run=" &&\n".join(step.run for step in steps if step.run),
        inputs=distinct(step.inputs for step in steps),
        outputs=distinct(step.outputs for step in steps),
        network=distinct(step.network for step in steps),
        pass_env=distinct(step.pass_env for step in steps),
    )


class Values:
    """The values known so far. Those that come from the project are quoted in commands."""

    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._found: dict[str, Sequence[str]] = {}  # From the project, so not to be trusted.
        self._defined: dict[str, Sequence[str]] = {}  # From the recipes, and already shell text.

    def __getitem__(self, name: str) -> Sequence[str]:
        if name in FACTS and name not in self._found:
            self._found[name] = FACTS[name](self._survey)
        return self._defined.get(name) or self._found.get(name, ())

    def _define(self, recipe: Recipe) -> None:
        for name, value in recipe.values.items():
            self._defined[name] = [self._command(value)] if isinstance(value, str) else value
        self._defined["gates"] = [*self["gates"], *(gate.name for gate in recipe.gates)]

    def match(self, recipe: Recipe) -> bool:
        """Whether a recipe's clues hold. Their named groups become values."""
        return (
            all(map(self._holds, recipe.needs))
            and not any(map(self._holds, recipe.unless))
            and (not recipe.when or any(map(self._holds, recipe.when)))
        )

    def _holds(self, clue: str) -> bool:
        subject, _, pattern = clue.partition(": ")
        if subject.startswith("$ "):
            return bool(shutil.which(self._command(subject[2:])))
        if value := _VALUE.fullmatch(subject):
            texts: Iterable[str] = self[value[1]]
        else:
            paths = self._survey.matching(subject)
            texts = map(self._survey.text, paths) if pattern else paths
        for text in texts:
            if match := re.search(pattern, text, re.MULTILINE):
                self._found |= {name: words.split() for name, words in match.groupdict().items()}
                return True
        return False

    def fill_in(self, recipe: Recipe) -> Recipe:
        """Define a recipe's own values, and return it with every value filled in."""
        self._define(recipe)
        gates = (
            replace(gate, name=self._command(gate.name), run=self._command(gate.run))
            for gate in recipe.gates
        )
        steps = {"setup": recipe.setup, "cache": recipe.cache, "compile": recipe.compile}
        return replace(
            recipe,
            name=self._command(recipe.name),
            gates=tuple(gates),
            fixers=tuple(map(self._command, recipe.fixers)),
            spare_compile=self._command(recipe.spare_compile),
            criterion=self._command(recipe.criterion),
            run_files=self._command(recipe.run_files),
            test_files=self._paths(*recipe.test_files),
            tests=self._paths(*recipe.tests),
            protect=self._paths(*recipe.protect),
            manifests=self._paths(*recipe.manifests),
            share=self._paths(*recipe.share),
            env={name: ":".join(self._paths(value)) for name, value in recipe.env.items()},
            **{name: replace(step, run=self._command(step.run)) for name, step in steps.items()},
        )

    def _command(self, text: str) -> str:
        """Repeat each word that has a value in it, once for each of the value's items."""

        def repeat(word: re.Match[str]) -> str:
            space, before, name, after = word.groups()
            items = self._defined.get(name) or list(map(shlex.quote, self[name]))
            text = " ".join(before + item + after for item in items)
            return space + text if text else ""

        return _WORD_WITH_VALUE.sub(repeat, text).strip()

    def _paths(self, *patterns: str) -> Words:
        found: list[str] = []
        for pattern in patterns:
            value = _VALUE.search(pattern)
            found += [pattern.replace(value[0], x) for x in self[value[1]]] if value else [pattern]
        return tuple(found)
