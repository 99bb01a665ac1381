"""The checks of ``doctor`` for what passing gates still miss: tests, diffs and hooks."""

import os
from collections.abc import Iterator

from cyclegate.config import commands
from cyclegate.config.policy import Policy
from cyclegate.engine.checking import Check, Checked
from cyclegate.errors import Refused
from cyclegate.onboarding.diagnoses import Diagnosis, problem, warning
from cyclegate.onboarding.differences import UNEXPLAINED, explain, marked
from cyclegate.onboarding.survey import Survey, head_for, text_of
from cyclegate.text import counted, listed
from cyclegate.trust.junit import Mark
from cyclegate.workspace.workspace import WorkspaceFactory

TOPICS = ("failing", "skipped", "unnoticed", "diff", "hooks")
"""A warning on one of these means that bad work could pass, so the policy isn't called ready."""

_HOOK_MANAGERS = {
    ".pre-commit-config.yaml": ("pre-commit run", "pre_commit run", "prek run"),
    "lefthook.yml": ("lefthook run",),
    ".husky/pre-commit": (".husky/pre-commit",),
}
"""A file that defines a project's hooks, and how a gate would run them."""


def skipped(factory: WorkspaceFactory, gate: Check, checked: Checked) -> Iterator[Diagnosis]:
    """Report the tests that a passing gate skips: a problem, if only the sandbox skips them."""
    if not (names := sorted(marked(checked, Mark.SKIPPED))):
        return
    message = f"{gate.task.name} skips {counted(len(names), 'test')}: {listed(names, 3)}."
    if cause := explain(factory, gate, checked):
        yield problem("skipped", Refused(f"{message} {cause}"))
    else:
        advice = "If they run in your checkout, install what they need in `setup` or `compile`."
        yield warning("skipped", f"{message} Work that breaks only those would pass. {advice}")


def tolerated(gate: Check, checked: Checked) -> Diagnosis | None:
    """Warn of the failing tests of a gate that tolerates them. None if it isn't fit to be used."""
    failing = sorted(marked(checked, Mark.FAILED))
    is_usable = gate.tolerant and not checked.incomplete and not checked.modified
    has_run = marked(checked, Mark.PASSED) and not marked(checked, Mark.UNLOADED)
    if not (failing and is_usable and has_run) or commands.is_chain(gate.task.command):
        return None
    return warning(
        "failing",
        f"{gate.task.name} tolerates {counted(len(failing), 'failing test')} on the latest commit: "
        f"{listed(failing, 3)}. Work that breaks only those would pass. {UNEXPLAINED}",
    )


def empty_diffs(survey: Survey, policy: Policy) -> Iterator[Diagnosis]:
    """Warn of each gate that asks git for the work in a way that its ``head`` doesn't show."""
    for gate in policy.gates:
        wanted = head_for(survey.expanded(gate.run)) if gate.run else None
        if wanted and wanted != (gate.head or policy.workspace.head):
            reads = {"work": "compares commits", "base": "reads the staged changes"}[wanted]
            yield warning(
                "diff",
                f"{gate.name} {reads}, so it would see an empty diff in place of the work. "
                f'Set head = "{wanted}" on that gate.',
            )


def hooks(survey: Survey, policy: Policy) -> Iterator[Diagnosis]:
    """Warn of each hook that could reject a commit of the owner's, and that no gate runs."""
    gates = "\n".join(survey.expanded(gate.run) for gate in policy.gates if gate.run)
    found = {path: calls for path, calls in _HOOK_MANAGERS.items() if path in survey.files}
    for name, file in survey.hooks().items():
        text = text_of(file)
        is_managed = name == "pre-commit" and any(path.strip(".") in text for path in found)
        if not is_managed and "git lfs" not in text:
            path = os.path.relpath(file.resolve(), survey.root)
            found.setdefault(path, (path,))
    for path, calls in found.items():
        if not any(call in gates for call in calls):
            message = f"No gate runs {path}, and cyclegate's commits skip hooks."
            yield warning("hooks", f"{message} {_advice(path, calls[0])}")


def _advice(path: str, call: str) -> str:
    if path.endswith("commit-msg"):
        return "Give cycles titles that it would accept."
    if path.startswith((".git/", "../")):
        return "Commit its checks as a script, and add a gate."
    return f"Add a gate that runs `{call}`."
