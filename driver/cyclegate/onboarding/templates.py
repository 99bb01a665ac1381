"""Renders the text that ``init`` writes: a commented policy, and the section for AGENTS.md."""

import os
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files
from string import Template

from cyclegate.config.layout import Layout
from cyclegate.onboarding.recipes import Gate, Recipe
from cyclegate.text import as_toml

_WIDTH = 100
_ENV_COMMENTS = {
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
            "dependencies, remove the file here, have `setup` below install them, and read its "
            "diff in each review.",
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
            yield from _comment(_ENV_COMMENTS[name])
            yield f"{name} = {as_toml(value)}"


def _comment(text: str, indent: str = "") -> list[str]:
    mark = f"{indent}# "
    return textwrap.wrap(text, _WIDTH, initial_indent=mark, subsequent_indent=mark)


def _items(paths: Iterable[str]) -> list[str]:
    """Format paths as the items of a TOML array, wrapped to the line width."""
    lines: list[str] = []
    for item in (f" {as_toml(path)}," for path in dict.fromkeys(paths)):
        if not lines or len(lines[-1] + item) > _WIDTH:
            lines.append("   ")
        lines[-1] += item
    return lines
