"""Finds what a gate lacks in the sandbox that it has in the owner's checkout.

The gate is run again with the owner's ignored files, the variables that the project mentions and
the host's files that the output names. If that helps, the list is halved to find the cause. These
runs stay in the sandbox and have no network, so they can't reach anything that the owner runs.
"""

import os
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from cyclegate.config.patterns import matches_any
from cyclegate.engine.checking import Check, Checked
from cyclegate.engine.evaluation import Base, evaluate
from cyclegate.errors import SetupError
from cyclegate.git import checkout
from cyclegate.lifecycle.values import replace
from cyclegate.sandbox.environment import WITHHELD, scrubbed
from cyclegate.sandbox.toolchains import SYSTEM, within_any
from cyclegate.text import listed
from cyclegate.trust.junit import Mark
from cyclegate.workspace.credentials import LOGIN_FILES, TOKEN_VARIABLES
from cyclegate.workspace.outputs import tail
from cyclegate.workspace.workspace import WorkspaceFactory

UNEXPLAINED = (
    "If the result differs in your checkout, the tests may need your home folder, the network or a "
    "server that you run. Give them those with `read`, `network` or [[services]]."
)

_SHELL_VARIABLES = ("PWD", "OLDPWD", "SHLVL", "_")
_CACHE = re.compile(r"(^|/)[^/]*cache[^/]*$|\.py[co]$")


class Missing(NamedTuple):
    """Something that the owner has, and the key of ``[workspace]`` that would give it to a gate."""

    key: str
    name: str


def tests_marked(checked: Checked, mark: Mark) -> set[str]:
    """Return the tests in a gate's JUnit report that ended this way."""
    cases = checked.listing.cases if checked.listing else ()
    return {case.label for case in cases if case.mark is mark}


def rank(checked: Checked) -> tuple[bool, int]:
    """Order a gate's runs: first by whether it passed, and then by how many tests did."""
    return checked.result.verdict.clear, len(tests_marked(checked, Mark.PASSED))


def explain_difference(factory: WorkspaceFactory, gate: Check, checked: Checked) -> str:
    """Say what would make a gate pass, or run tests that it skips. Return "" if nothing does."""
    if not (factory.sandbox.isolates and factory.sandbox.shuts_network):
        return ""

    def helps(missing: Sequence[Missing]) -> bool:
        again = _run_with(factory, gate, missing)
        return again is not None and rank(again) > rank(checked)

    causes = narrow(_candidates(factory, tail(checked.output)), helps)
    keys = dict.fromkeys(each.key for each in causes)
    changes = [
        f"{listed([each.name for each in causes if each.key == key])} to [workspace] {key}"
        for key in keys
    ]
    return f"The sandbox lacks something of yours: add {', and '.join(changes)}." if causes else ""


def narrow(
    suspects: Sequence[Missing], helps: Callable[[Sequence[Missing]], bool]
) -> Sequence[Missing]:
    """Halve a list for as long as one half still helps. Return nothing if all of it doesn't."""
    if not suspects or not helps(suspects):
        return []
    while middle := len(suspects) // 2:
        if not (half := next(filter(helps, (suspects[:middle], suspects[middle:])), None)):
            break
        suspects = half
    return suspects


def _candidates(factory: WorkspaceFactory, output: str) -> list[Missing]:
    """List what the owner has and the sandbox doesn't, except for a forge's tokens."""
    repo, settings = factory.repo, factory.settings
    provided = (*settings.share, *settings.outputs)
    ignored = [
        path
        for path in checkout.ignored(repo.git)
        if not _CACHE.search(path) and not matches_any(provided, path)
    ]
    given = {*scrubbed(settings.env, home="", tmp="", own=""), *settings.pass_env}
    names = set(os.environ) - given - {*WITHHELD, *TOKEN_VARIABLES, *_SHELL_VARIABLES}
    patterns = [f"-e{name}" for name in ("PATH", *names) if name.isidentifier()]
    source = repo.git.attempt("grep", "-howIF", *patterns, factory.base).stdout
    mentioned = set(re.findall(r"\w+", f"{os.fsdecode(source)} {output}"))
    visible = (*SYSTEM, "/proc", "/sys", str(repo.root), str(repo.state))
    files = {x for x in re.findall(r"/[\w./+@-]*\w", output) if not within_any(x, visible)}
    files -= set(map(os.path.expanduser, LOGIN_FILES))
    return [
        *(Missing("share", path) for path in ignored),
        *(Missing("pass_env", name) for name in sorted(names & mentioned)),
        *(Missing("read", path) for path in sorted(files) if os.path.isfile(path)),
    ]


def _run_with(factory: WorkspaceFactory, gate: Check, missing: Sequence[Missing]) -> Checked | None:
    def added(key: str, given: Sequence[str]) -> tuple[str, ...]:
        return (*given, *(each.name for each in missing if each.key == key))

    old = factory.settings
    new = old.model_copy(
        update={"share": added("share", old.share), "read": added("read", old.read)}
    )
    task = replace(gate.task, network=(), pass_env=added("pass_env", gate.task.pass_env))
    base = Base.of(replace(factory, settings=new))
    try:
        [checked] = evaluate(base, base.commit, [replace(gate, task=task)], "comparison")
    except SetupError:
        return None
    return checked
