"""Decides whether the work or the machine is at fault when the policy's ``setup`` fails.

The work can break it, for example with a typo in a list of requirements, and then only the builder
can mend it. But an installer also fails whenever its registry does, so blame needs evidence: it
fails with the work, succeeds afresh without it, and then fails with it again.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from cyclegate.config.patterns import matches_any
from cyclegate.engine.context import CycleContext
from cyclegate.git import trees
from cyclegate.lifecycle.states import State
from cyclegate.trust.changes import Oid
from cyclegate.trust.reasons import Code, Refusal
from cyclegate.workspace.outputs import tail
from cyclegate.workspace.workspace import PreparationFailed, Ran, WorkspaceFactory

# The base's packages may need no download, so its success doesn't show that the registry works.
_REGISTRY_IS_DOWN = re.compile(
    r"connection (refused|reset|timed out)|read timed out|temporary failure|ECONNRESET|ETIMEDOUT"
    r"|(error|status|http|code|got|too many)\W{0,3}E?(429|50[0234])\b"
    r"|service unavailable|bad gateway|gateway time-?out|too many requests",
    re.IGNORECASE,
)


@contextmanager
def blaming_the_work(context: CycleContext) -> Iterator[None]:
    """Raise Refusal in place of a failure of ``setup``, if the latest work is shown to cause it."""
    try:
        yield
    except PreparationFailed as failure:
        is_built = context.status.state not in (State.REGISTERED, State.BASELINED)
        if not (is_built and failure.ran.task.name == "setup") or _is_outage(failure.ran):
            raise
        factory = context.base(context.work).factory
        if failure.tree == factory.base_tree or not _changes_its_inputs(factory, context.work.tree):
            raise
        factory.rerun_setup(factory.base_tree)
        try:
            factory.rerun_setup(context.work.tree)
        except PreparationFailed as again:
            if _is_outage(again.ran):
                raise
            cause = f"The policy's setup fails with the work ({again.cause}), but not without it."
            message = " ".join([cause, *again.ran.notes])
            raise Refusal(Code.BUILD_FAILED, message, output=tail(again.ran.output)) from None
        raise


def _changes_its_inputs(factory: WorkspaceFactory, tree: Oid) -> bool:
    assert factory.settings.setup
    inputs = factory.settings.setup.inputs or ("**",)
    changes = trees.changes(factory.repo.git, factory.base_tree, tree)
    return any(matches_any(inputs, change.path) for change in changes)


def _is_outage(ran: Ran) -> bool:
    if not ran.task.network:
        return False
    return bool(ran.outcome.network_notes or _REGISTRY_IS_DOWN.search(tail(ran.output)))
