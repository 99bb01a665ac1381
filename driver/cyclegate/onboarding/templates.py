"""Renders the text that ``init`` writes: a commented policy, and the section for AGENTS.md."""

import os
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files
from string import Template

from cyclegate.config.layout import Layout
from cyclegate.onboarding.recipes import Gate, Recipe, Step, distinct, merge_steps
from cyclegate.text import as_toml, escape_controls

_WIDTH = 100
_ENV_COMMENTS = {
    "PATH": "Lets commands find the project's own tools.",
    "PYTHONPATH": "Makes the tests import the work, not an installed copy.",
    "PYTEST_ADDOPTS": "Makes every pytest run report all of its tests, a criterion's too. Remove "
    "this if a check runs pytest and expects it to fail.",
    "UV_NO_SYNC": "Stops `uv run` from updating the environment, as it has no network.",
    "CI": "Stops test runners from watching files, prompting or updating snapshots.",
}
_STEP_COMMENTS = {
    "setup": "Installs dependencies. It sees only `inputs`, and runs again when they change. You "
    "can narrow `network` to the hosts of your package index.",
    "cache": "Fills build caches from the target branch. The work can't write to them.",
    "compile": "Builds the project's own code in each workspace.",
}
_NO_GATE = """\
[[gates]]
name = "tests"
# EDIT THIS: no cycle runs until this is your test command, e.g. "make test"
run = {}"""
_NO_SETUP = """\
## Installs what the gates need. It runs again when `inputs` change.
# [workspace.setup]
# run = "make install"
# inputs = ["Makefile"]
# outputs = ["vendor"]
# network = ["*"]"""


def agents_section(layout: Layout) -> str:
    return _template("agents.md.in").substitute(root=layout.root)


def placeholder_gate(layout: Layout) -> tuple[str]:
    """Return a command that isn't a program, so that a cycle stops early and quotes it."""
    return (f"The test command in {layout.policy}",)


def policy(
    recipes: Sequence[Recipe],
    owner: str,
    layout: Layout,
    changelogs: Sequence[str],
    tests: Sequence[str],
    read: Sequence[str],
) -> str:
    tables = [_gate_table(gate) for recipe in recipes for gate in recipe.gates]
    if not any(recipe.criterion for recipe in recipes):
        tables.insert(0, _NO_GATE.format(as_toml(placeholder_gate(layout))))
    starts = dict.fromkeys(recipe.criterion for recipe in recipes if recipe.criterion)
    criteria = [start.split() for start in starts]
    return _template("policy.toml.in").substitute(
        owner=f"owner = {as_toml(owner)}" if owner else '# owner = "you@example.com"',
        protect="\n".join(_protect(recipes)),
        tests="\n".join(["tests = [", *_items(tests), "]"]),
        gates="\n\n".join([*tables, *_fixers(recipes)]),
        workspace="\n".join(_workspace(recipes, read)),
        union=as_toml(changelogs),
        acceptance=f"[{', '.join(map(as_toml, criteria or [['make', 'test']]))}]",
    )


def _template(name: str) -> Template:
    return Template(files(__package__).joinpath(name).read_text("utf-8"))


def _protect(recipes: Sequence[Recipe]) -> Iterator[str]:
    manifests = distinct(recipe.manifests for recipe in recipes)
    yield "protect = ["
    yield from _items(x for x in distinct(each.protect for each in recipes) if x not in manifests)
    if shared := distinct(recipe.share for recipe in recipes):
        yield "    # Shared from your checkout, and never part of the work"
        yield from _items(shared)
    if manifests:
        yield "    # These can switch tests off, but some work has to change them."
        yield from _items(manifests)
        yield from ("]", "")
        yield "# A cycle that you register may change one of these, if `allow` has its exact path."
        yield "grantable = ["
        yield from _items(manifests)
    yield "]"


def _gate_table(gate: Gate) -> str:
    table = "\n".join(_gate(gate))
    if not gate.off:
        return table
    reason = _comment(f"This gate is commented out, because {escape_controls(gate.off)}.")
    return "\n".join([*(f"#{line}" for line in reason), textwrap.indent(table, "# ")])


def _gate(gate: Gate) -> Iterator[str]:
    yield "[[gates]]"
    yield f"name = {as_toml(gate.name)}"
    yield f"run = {_command(gate.run)}"
    yield f"timeout = {as_toml(gate.timeout)}"
    if gate.junit:
        yield "# Exit 0 isn't enough: no test that passed before may vanish or be skipped."
        yield "junit = true"
    if gate.head == "work":
        yield "# This gate compares commits, so it sees the work as a commit, as it would in CI."
        yield 'head = "work"'


def _fixers(recipes: Sequence[Recipe]) -> Iterator[str]:
    for run in distinct(recipe.fixers for recipe in recipes):
        yield f"# Formats the work before it is checked.\n[[fixers]]\nrun = {_command(run)}"


def _workspace(recipes: Sequence[Recipe], read: Sequence[str]) -> Iterator[str]:
    if read:
        yield "# Paths outside the repository that commands may read, such as your agent's program."
        yield f"read = {as_toml(read)}"
    yield "# Ignored paths shared from your checkout. Commands can't change your copy."
    yield f"share = {as_toml(distinct(recipe.share for recipe in recipes))}"
    for name, comment in _STEP_COMMENTS.items():
        step = merge_steps([getattr(recipe, name) for recipe in recipes])
        if step.run:
            yield from ("", *_comment(comment), f"[workspace.{name}]", *_step(step))
        elif name == "setup":
            yield from ("", _NO_SETUP)
    if names := distinct(recipe.env for recipe in recipes):
        yield from ("", "[workspace.env]")
    for name in names:
        parts = [recipe.env[name] for recipe in recipes if name in recipe.env]
        yield from _comment(_ENV_COMMENTS[name])
        yield f"{name} = {as_toml(':'.join(parts + ['$PATH'] * (name == 'PATH')))}"


def _step(step: Step) -> Iterator[str]:
    yield f"run = {_command(step.run)}"
    if step.inputs:
        yield from ("inputs = [", *_items(step.inputs), "]")
    lists = {
        "outputs": step.outputs,
        "network": ("*",) if step.inputs else step.network,
        "pass_env": [name for name in step.pass_env if name in os.environ],
    }
    yield from (f"{key} = {as_toml(items)}" for key, items in lists.items() if items)


def _command(command: str) -> str:
    """Write a command as TOML, keeping its line breaks if a literal string can hold it."""
    is_literal = command.replace("\n", "").isprintable() and "'''" not in command
    return f"'''\n{command}'''" if is_literal and "\n" in command else as_toml(command)


def _comment(text: str, indent: str = "") -> list[str]:
    mark = f"{indent}# "
    return textwrap.wrap(text, _WIDTH, initial_indent=mark, subsequent_indent=mark)


def _items(paths: Iterable[str]) -> list[str]:
    """Format paths as the items of a TOML array, wrapped to the line width."""
    lines: list[str] = []
    for item in (f" {as_toml(path)}," for path in paths):
        if not lines or len(lines[-1] + item) > _WIDTH:
            lines.append("   ")
        lines[-1] += item
    return lines
