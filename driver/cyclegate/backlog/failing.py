"""``add --failing``: makes a cycle of each test that fails on the branch.

The test is the cycle's criterion from the start, as if it had been frozen for a report. A person
wrote it, so no agent may write it again or change what it checks.
"""

from collections.abc import Sequence
from contextlib import closing

from msgspec.structs import replace

from cyclegate.backlog import registration, reports
from cyclegate.config import limits
from cyclegate.config.commands import CRITERION
from cyclegate.config.fields import Runs
from cyclegate.config.policy import Policy
from cyclegate.engine import plans, writer
from cyclegate.engine.checking import Check, Checked, gates_of
from cyclegate.engine.evaluation import Base, evaluate, run_without_work
from cyclegate.engine.project import Project
from cyclegate.engine.terms import command_for_tests
from cyclegate.errors import Refused, SetupError
from cyclegate.git import trees
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.log import person
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.status import Status
from cyclegate.text import one_line, safe_output, well_formed
from cyclegate.trust.junit import Case, Mark
from cyclegate.trust.reproductions import Identity, Selection
from cyclegate.trust.test_lists import files_of
from cyclegate.trust.verdicts import Verdict, may_continue
from cyclegate.workspace.workspace import task


def add(project: Project, branch: str | None) -> list[reports.Added]:
    """Run the ``[backlog]`` command, and register a cycle for each failure that has none."""
    branch, tip = registration.target(project, branch)
    policy = reports.policy_with_backlog(project, branch)
    base = Base.of(plans.workspaces(project, branch, "@failing"))
    checked = _run(base, policy, ())
    failing = _failures(checked, branch)
    if not (checked.listing and checked.listing.cases):
        _require_passing_gates(base, policy, branch)
    files = files_of(failing, trees.all_paths(project.git, tip))
    known = _cycles_by_test(project, branch)
    writer.take_over(project)
    added = []
    for case in failing:
        if status := known.get(case.identity):
            added.append(reports.Added(status, is_new=False))
            continue
        label = one_line(case.label)
        text = f"The test {label} fails on {branch}. Fix the code, so that it passes as it is."
        report = reports.Report(f"fix {case.name or label}", text, f"Make {label} pass")
        source = reports.cycle_file(project, report, policy)
        test = _as_criterion(base, policy, case, files.get(case), failing)
        prepared = registration.prepare(project, source, branch).registration
        frozen = replace(prepared, test=test, failing=case.identity)
        event = ev.Register(registration=frozen, actor=person(project.repo))
        added.append(reports.Added(registration.open_cycle(project, source.id, event), is_new=True))
    return added


def _run(base: Base, policy: Policy, files: Sequence[str]) -> Checked:
    assert policy.backlog
    command = command_for_tests(policy, policy.backlog.run, files)
    return run_without_work(base, Check(task(CRITERION, command, Runs())), base.commit)


def _failures(checked: Checked, branch: str) -> list[Case]:
    cases = checked.listing.cases if checked.listing else ()
    failing = {case.identity: case for case in cases if case.failed}
    if not failing and checked.result.verdict is not Verdict.PASS:
        raise SetupError(
            f"Nothing was added: on {branch}, [backlog] run {checked.result.ending}, but names no "
            "test that failed. Have it write JUnit XML to $CYCLEGATE_REPORT.\n"
            + safe_output(checked.last_lines).strip()
        )
    if len(failing) > limits.FAILING_TESTS:
        raise Refused(
            f"Nothing was added: {len(failing):,} tests fail on {branch}, and the limit is "
            f"{limits.FAILING_TESTS}. So many usually have one cause: see `cyclegate doctor`."
        )
    return list(failing.values())


def _require_passing_gates(base: Base, policy: Policy, branch: str) -> None:
    """A command that passes and lists no tests may have run none, so ask the gates."""
    with closing(evaluate(base, base.commit, gates_of(policy), "base")) as runs:
        for checked in runs:
            if not may_continue(checked.result):
                raise SetupError(
                    f"Nothing was added: on {branch}, the gate {checked.result.name} "
                    f"{checked.result.ending}, but [backlog] run lists no tests. Have it write "
                    "JUnit XML to $CYCLEGATE_REPORT, or describe the failure to `cyclegate add`.\n"
                    + safe_output(checked.last_lines).strip()
                )


def _cycles_by_test(project: Project, branch: str) -> dict[Identity, Status]:
    """A test that fails again after its fix has reached the branch gets a new cycle."""
    found = {}
    for status in project.log.read().everything():
        is_done = status.state is State.LANDED and not status.awaits_merge
        if status.registration.failing and status.branch == branch and not is_done:
            found[status.registration.failing] = status
    return found


def _as_criterion(
    base: Base, policy: Policy, case: Case, file: str | None, failing: Sequence[Case]
) -> ev.Reproduction:
    """Run only the test's own file, if it fails there too, and under the same name."""
    files = [file] if file else []
    checked = _run(base, policy, files)
    cases = checked.listing.cases if checked.listing else ()
    if not any(each.failed and each.identity == case.identity for each in cases):
        files, checked = [], _run(base, policy, ())
    selection = Selection(tests=(case.identity,))
    if case.mark is Mark.UNLOADED:  # Its tests have no names until their module loads.
        others = tuple(each.identity for each in failing if each is not case)
        selection = Selection(is_open=True, known=others)
    return ev.Reproduction(
        paths=(file,) if file else (),
        output=trees.write_blob(base.git, well_formed(checked.last_lines).encode()),
        files=tuple(files),
        selection=selection,
        is_revised=True,
    )
