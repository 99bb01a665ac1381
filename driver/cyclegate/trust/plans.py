"""Reads the steps that an agent has planned.

A plan is an agent's word, so a step supplies only text, a kind, paths and its place in a stack. The
command and the agent come from the policy's ``[backlog]``, whatever else the step says.
"""

import graphlib
from typing import Literal, NamedTuple

from cyclegate.config import limits
from cyclegate.config.layout import clean_id
from cyclegate.config.patterns import clean_pattern, composed
from cyclegate.errors import BadInput
from cyclegate.text import one_line, unix_lines, well_formed

_STEP_KEYS = ("id", "title", "goal", "kind", "allow", "on")


class Step(NamedTuple):
    id: str
    """The id of its cycle, which starts with the plan's name."""
    title: str
    goal: str
    kind: Literal["change", "refactor"]
    allow: tuple[str, ...]
    on: str | None
    other_keys: tuple[str, ...]
    """What else it asked for. None of that is ever used."""


class InvalidPlan(Exception):
    """Its message says what the agent has to correct."""


def parse_steps(name: str, given: object) -> list[Step]:
    """Return the steps of the plan ``name``, each after the one that it is on.

    Raises InvalidPlan unless ``given`` is a valid list of them.
    """
    if not isinstance(given, list) or not given:
        raise InvalidPlan('It has no list of "steps".')
    if len(given) > limits.PLAN_STEPS:
        raise InvalidPlan(f"It has {len(given)} steps, and the limit is {limits.PLAN_STEPS}.")
    steps: dict[str, Step] = {}
    for number, fields in enumerate(given, 1):
        try:
            step = _parse_step(name, fields)
        except (ValueError, BadInput) as error:
            raise InvalidPlan(f"Step {number}: {one_line(str(error)).rstrip('.')}.") from None
        if step.id in steps:
            raise InvalidPlan(f"Step {number} has the id of an earlier step.")
        steps[step.id] = step
    return _in_order(steps)


def _parse_step(name: str, fields: object) -> Step:
    if not isinstance(fields, dict):
        raise ValueError("it isn't an object")
    kind, allow = fields.get("kind"), fields.get("allow") or []
    if kind not in ("change", "refactor"):
        raise ValueError('"kind" must be "change" or "refactor"')
    if isinstance(allow, str):
        allow = [allow]
    if not (isinstance(allow, list) and all(isinstance(each, str) for each in allow)):
        raise ValueError('"allow" must be a list of paths')
    if len(allow) > limits.REASON_PATHS:
        raise ValueError(f'"allow" has more than {limits.REASON_PATHS} paths')
    title = one_line(" ".join(_text(fields, "title").split()))
    if len(title) > limits.PLAN_TITLE_LENGTH:
        raise ValueError(f'"title" is over {limits.PLAN_TITLE_LENGTH} characters')
    return Step(
        id=clean_id(f"{name}-{_text(fields, 'id')}"),
        title=title,
        goal=_text(fields, "goal"),
        kind=kind,
        allow=tuple(clean_pattern(well_formed(each)) for each in allow),
        on=composed(f"{name}-{_text(fields, 'on')}") if fields.get("on") else None,
        other_keys=tuple(key for key in fields if key not in _STEP_KEYS),
    )


def _text(fields: dict[str, object], key: str) -> str:
    value = fields.get(key)
    if key in ("id", "on") and type(value) is int:  # Models often number their steps.
        value = str(value)
    if not (isinstance(value, str) and value.strip()):
        raise ValueError(f'"{key}" must be a text that isn\'t empty')
    if len(value) > limits.NOTE_LENGTH:
        raise ValueError(f'"{key}" is over {limits.NOTE_LENGTH:,} characters')
    return unix_lines(well_formed(value)).replace("\0", "").strip()


def _in_order(steps: dict[str, Step]) -> list[Step]:
    """Keep the agent's order, but put each step after the one that it is on."""
    for step in steps.values():
        if step.on and step.on not in steps:
            raise InvalidPlan(f"{step.id} is on {one_line(step.on)}, which isn't one of the steps.")
    try:
        graphlib.TopologicalSorter({s.id: [s.on] for s in steps.values() if s.on}).prepare()
    except graphlib.CycleError as error:
        raise InvalidPlan(f"{error.args[1][0]} is on itself, directly or not.") from None
    ordered: dict[str, Step] = {}
    for step in steps.values():
        chain = [step]
        while under := chain[0].on:
            chain.insert(0, steps[under])
        ordered |= {each.id: each for each in chain}
    return list(ordered.values())
