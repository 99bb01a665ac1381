"""The checks of ``doctor`` for what a policy lets through: empty diffs, hooks and tokens."""

import os
from collections.abc import Iterator

from cyclegate.backlog.proposals import lists_named
from cyclegate.config.policy import Policy
from cyclegate.engine.project import Project, cycle_of
from cyclegate.onboarding.diagnoses import Diagnosis, open_cycles, warning
from cyclegate.onboarding.survey import Survey, head_for, text_or_empty
from cyclegate.text import listed
from cyclegate.workspace import credentials

TOPICS = ("failing", "skipped", "unnoticed", "diff", "hooks")
"""A warning on one of these means that bad work could pass, so the policy isn't called ready."""

NO_TEST_LIST = (
    "No gate lists its tests, so only exit codes count. Work that ends the tests early or switches "
    "some off can't be noticed, and one test that already fails stops every fix."
)

_HOOK_MANAGERS = {
    ".pre-commit-config.yaml": ("pre-commit run", "pre_commit run", "prek run"),
    "lefthook.yml": ("lefthook run",),
    ".husky/pre-commit": (".husky/pre-commit",),
}
"""A file that defines a project's hooks, and how a gate would run them."""


def check_diffs(survey: Survey, policy: Policy) -> Iterator[Diagnosis]:
    """Warn about each gate that would see an empty diff because of its ``head``."""
    for gate in policy.gates:
        wanted = head_for(survey.with_scripts(gate.run)) if gate.run else None
        if wanted and wanted != (gate.head or policy.workspace.head):
            reads = {"work": "compares commits", "base": "reads the staged changes"}[wanted]
            yield warning(
                "diff",
                f"{gate.name} {reads}, so it would see an empty diff instead of the work. "
                f'Set head = "{wanted}" on that gate.',
            )


def check_hooks(survey: Survey, policy: Policy) -> Iterator[Diagnosis]:
    """Warn about each hook that could reject a commit of the owner's, and that no gate runs."""
    gates = "\n".join(survey.with_scripts(gate.run) for gate in policy.gates if gate.run)
    found = {path: calls for path, calls in _HOOK_MANAGERS.items() if path in survey.files}
    for name, file in survey.hooks().items():
        text = text_or_empty(file)
        is_managed = name == "pre-commit" and any(path.strip(".") in text for path in found)
        if not is_managed and "git lfs" not in text:
            path = os.path.relpath(file.resolve(), survey.root)
            found.setdefault(path, (path,))
    for path, calls in found.items():
        if not any(call in gates for call in calls):
            message = f"No gate runs {path}, and cyclegate's commits skip hooks."
            yield warning("hooks", f"{message} {_hook_advice(path, calls[0])}")


def _hook_advice(path: str, call: str) -> str:
    if path.endswith("commit-msg"):
        return "Give cycles titles that it would accept."
    if path.startswith((".git/", "../")):
        return "Commit its checks as a script, and add a gate."
    return f"Add a gate that runs `{call}`."


def check_tokens(project: Project, policy: Policy) -> Iterator[Diagnosis]:
    """Warn about each key of the policy or an open cycle that asks for a token that is withheld."""
    settings = policy.workspace
    lists = lists_named(policy, "pass_env", "read", "login")
    for status in open_cycles(project):
        passed = lists_named(cycle_of(status.definition), "pass_env")
        lists |= {f"The cycle {status.id}: {key}": names for key, names in passed.items()}
    for key, items in lists.items():
        if key.endswith("pass_env"):
            withheld = credentials.withheld_variables(settings, items)
        else:
            withheld = sorted(set(items).difference(credentials.permitted_paths(settings, items)))
        if withheld:
            yield warning(
                "token",
                f"{key} names {listed(withheld)}, which is withheld: with a forge's token, work "
                "could be pushed without your approval. Remove it or, if the token is read-only, "
                "add it to [workspace] allow_tokens.",
            )
