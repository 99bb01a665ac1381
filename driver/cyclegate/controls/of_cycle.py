"""Finds and validates the controls that a cycle and its policy declare.

Every cycle imports this module. Only one that has controls imports the code that runs them.
"""

from collections.abc import Iterator

from cyclegate.config.commands import CRITERION
from cyclegate.config.cycle import Cycle
from cyclegate.config.expectations import Expectation
from cyclegate.config.patterns import matches_any
from cyclegate.config.policy import Policy
from cyclegate.engine.digests import Content
from cyclegate.engine.under_test import WorkUnderTest
from cyclegate.text import listed
from cyclegate.trust.changes import Oid
from cyclegate.trust.control_results import Controls
from cyclegate.trust.reasons import Code, Refusal


def run_controls(tested: WorkUnderTest, tree: Oid, content: Content) -> Controls | None:
    """Run the controls on copies of ``tree``. Returns None if none are configured.

    Raises Refusal if a control is unmet.
    """
    cycle, policy = tested.terms.cycle, tested.terms.policy
    if problem := next(problems(cycle, policy), None):
        raise Refusal(Code.CONTROL_FAILED, f"The controls can't run. {problem}", final=True)
    applying = {each.task.name for each in tested.checks}
    declared = [(check, each) for check, each in _declared(cycle, policy) if check in applying]
    must_fail_before = cycle.acceptance.before == "fail" and tested.terms.criterion is not None
    do_nothing = policy.controls.do_nothing and must_fail_before
    if not (declared or cycle.mutants or do_nothing or policy.controls.unwitnessed != "off"):
        return None
    from cyclegate.controls import cycle_controls

    return cycle_controls.run(tested, tree, content, declared, do_nothing=do_nothing)


def problems(cycle: Cycle, policy: Policy) -> Iterator[str]:
    """Yield the mistakes in the controls' configuration, which no work could fix."""
    known = [CRITERION, *(gate.name for gate in policy.gates if gate.run)]
    named = []
    for declared_on, control in _declared(cycle, policy):
        if not control.run:
            named.append((control.name, control.check or declared_on))
    if wanted := cycle.mutants:
        named.append(("mutants", wanted.check or CRITERION))
        if not matches_any(cycle.allow, wanted.file):
            yield f"mutants.file: the work may not write {wanted.file}. Add it to allow."
    for name, check in named:
        if check not in known:
            yield f"{name}: no check that runs a command is called {check!r}. Use {listed(known)}."


def _declared(cycle: Cycle, policy: Policy) -> list[tuple[str, Expectation]]:
    """Return the owner's controls, each with the name of the check that it is declared on."""
    on_gates = [(gate.name, each) for gate in policy.gates for each in gate.controls]
    return [(CRITERION, each) for each in cycle.controls] + on_gates
