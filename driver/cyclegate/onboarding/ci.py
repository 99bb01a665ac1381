"""Reads the commands that a project's GitHub, Gitea or GitLab CI runs on every change.

It only lists them. ``ci_checks.toml`` decides which of them become gates.
"""

import itertools
import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import yaml

from cyclegate.onboarding.survey import Survey

ACTION = "uses: "
"""Starts the text of a step that uses an action, and is followed by its name and its inputs."""

_WORKFLOWS = [f".{forge}/workflows/*.y*ml" for forge in ("github", "gitea", "forgejo")]
_GITLAB = ".gitlab-ci.yml"
_GITLAB_SETTINGS = ("default", "variables", "workflow", "include", "stages", "image", "cache")
_ON_A_CHANGE = {"push", "pull_request", "merge_group", "workflow_call"}
_DELIVERS = re.compile(r"(?i)(?<![a-z])(deploy|publish|release|pages)")
_MATRIX = re.compile(r"\$\{\{ *matrix\.([\w-]+) *\}\}")
_VARIANTS = 12
_MAY_FAIL = "a change doesn't have to pass it"


class Step(NamedTuple):
    """One command of a CI job."""

    text: str
    before: str = ""
    """Shell text that gives it its folder and its variables."""
    left_out: str = ""
    """Why it can't be a gate, whatever it runs."""
    folder: str = ""
    """Where it runs, or "" for the repository's root."""


def steps(survey: Survey) -> list[Step]:
    found: list[Step] = []
    for path in survey.matching(*_WORKFLOWS, _GITLAB):
        try:
            # BaseLoader builds only text, lists and tables, and accepts GitLab's own tags.
            document = _table(yaml.load(survey.text(path), yaml.BaseLoader))
        except (yaml.YAMLError, RecursionError):
            found.append(Step(path, left_out="it isn't valid YAML"))
            continue
        found += _gitlab(document) if path == _GITLAB else _workflow(path, document)
    return list(dict.fromkeys(_if_its_folder_exists(survey, step) for step in found))


def _if_its_folder_exists(survey: Survey, step: Step) -> Step:
    folder = posixpath.normpath(step.folder)
    if folder == ".":
        return step._replace(folder="")
    if survey.matching(folder):
        return step._replace(folder=folder)
    return Step(step.text, left_out="it runs in a folder that isn't in the repository")


def _workflow(path: str, workflow: Mapping[str, Any]) -> Iterator[Step]:
    triggers = workflow.get("on", "")
    events = set(triggers) if isinstance(triggers, dict) else set(_texts(triggers))
    if set(_table(triggers, "push")) == {"tags"}:
        events.remove("push")
    if not events & _ON_A_CHANGE:
        yield Step(path, left_out="it doesn't run on a change")
        return
    for name, job in _table(workflow, "jobs").items():
        job = _table(job)
        titles = " ".join([name, *_texts(job.get("name"))])
        if "environment" in job or _DELIVERS.search(titles):
            yield Step(f"the job {name}", left_out="it deploys or publishes")
        elif job.get("continue-on-error") == "true":
            yield Step(f"the job {name}", left_out=_MAY_FAIL)
        elif "uses" in job:
            yield from (Step(ACTION + each) for each in _texts(job["uses"]))
        elif not re.match(r"windows", "".join(_texts(job.get("runs-on")))):
            defaults = {**_table(workflow, "defaults", "run"), **_table(job, "defaults", "run")}
            for step in _list(job.get("steps")):
                found = _step({**defaults, **_table(step)}, _table(job, "strategy", "matrix"))
                may_fail = _table(step).get("continue-on-error") == "true"
                for each in found:
                    yield each._replace(left_out=_MAY_FAIL) if may_fail else each


def _step(step: Mapping[str, Any], matrix: Mapping[str, Any]) -> Iterator[Step]:
    if re.search(r"(?i)== *'windows", "".join(_texts(step.get("if")))):
        return
    inputs = _table(step, "with")
    folder = "".join(_texts(step.get("working-directory") or inputs.get("working-directory")))
    for action in _texts(step.get("uses")):
        given = [text for key in ("command", "args") for text in _texts(inputs.get(key))]
        words = " ".join([action.partition("@")[0], *given]).split()
        yield Step(ACTION + " ".join(words), _before(folder, {}), folder=folder)
    for script in _texts(step.get("run")):
        for variant in _variants(script, matrix):
            yield from _commands(variant, folder, _table(step, "env"))


def _variants(script: str, matrix: Mapping[str, Any]) -> Iterator[str]:
    """Yield a script once for each value that the job's matrix gives it."""
    tables = [matrix, *map(_table, _list(matrix.get("include")))]
    choices = {}
    for name in _MATRIX.findall(script):
        if found := [value for table in tables for value in _texts(table.get(name))]:
            choices[name] = dict.fromkeys(found)
    for values in itertools.islice(itertools.product(*choices.values()), _VARIANTS):
        text = script
        for name, value in zip(choices, values, strict=True):
            text = value.join(re.split(rf"\$\{{\{{ *matrix\.{name} *\}}\}}", text))
        yield text


def _gitlab(pipeline: Mapping[str, Any]) -> Iterator[Step]:
    for name in pipeline:
        if name.startswith(".") or name in _GITLAB_SETTINGS:
            continue
        job = _inherited(pipeline, _table(pipeline, name))
        titles = " ".join([name, *_texts(job.get("stage"))])
        if "environment" in job or "release" in job or _DELIVERS.search(titles):
            yield Step(f"the job {name}", left_out="it deploys or publishes")
        elif job.get("when") == "manual" or job.get("allow_failure") == "true":
            yield Step(f"the job {name}", left_out=_MAY_FAIL)
        else:
            script = job.get("script")
            lines = [line for item in _list(script) or [script] for line in _texts(item)]
            yield from _commands("\n".join(lines), "", {})


def _inherited(pipeline: Mapping[str, Any], job: Mapping[str, Any]) -> dict[str, Any]:
    """Return a job with the keys that it gets from ``extends`` and from YAML's merge key."""
    keys: dict[str, Any] = {}
    ancestors, seen = [job], {id(job)}
    for each in ancestors:
        keys = {**each, **keys}
        merged = _list(each.get("<<")) or [each.get("<<")]
        for parent in [*merged, *map(pipeline.get, reversed(_texts(each.get("extends"))))]:
            if id(parent) not in seen:
                seen.add(id(parent))
                ancestors.append(_table(parent))
    return keys


def _commands(script: str, folder: str, variables: Mapping[str, Any]) -> Iterator[Step]:
    """Split a script into commands, following each ``cd``."""
    for line in _lines(script):
        for command in [line] if re.search("['\"]", line) else line.split(" && "):
            if entered := re.fullmatch(r"cd ([\w./-]+)", command):
                folder = posixpath.join(folder, entered[1])
            elif command:
                yield Step(command.strip(), _before(folder, variables), folder=folder)


def _lines(script: str) -> Iterator[str]:
    """Yield a script's lines without their comments, joined wherever a quotation goes on."""
    pending = ""
    for line in re.sub(r" *\\\n *", " ", script).splitlines():
        if not pending:
            line = re.sub(r"^\s*#.*|\s#[^'\"]*$", "", line)
        pending += line.strip()
        if re.search("['\"]", re.sub(r"""\\.|"(\\.|[^"\\])*"|'[^']*'""", "", pending)):
            pending += " "
        else:
            yield pending
            pending = ""


def _before(folder: str, variables: Mapping[str, Any]) -> str:
    folder = posixpath.normpath(folder)
    text = "" if folder == "." else f"cd {shlex.quote(folder)} && "
    for name, value in variables.items():
        if name.isidentifier() and isinstance(value, str) and "${{" not in value:
            text += f"{name}={shlex.quote(value)} "
    return text


def _table(value: object, *keys: str) -> Mapping[str, Any]:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _texts(value: object) -> list[str]:
    """Return a value that may be one text or a list of them, as a list."""
    return [each for each in _list(value) or [value] if isinstance(each, str)]
