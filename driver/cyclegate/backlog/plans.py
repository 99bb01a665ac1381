"""``cyclegate plan``: has an agent split a goal into steps, and makes a cycle of each.

A step is held to the policy's ``[backlog]``, like a report. One that asks for more is a proposal.
"""

import stat
from collections.abc import Iterator

from msgspec.structs import replace

from cyclegate.agents import budget, planner
from cyclegate.backlog import proposals, registration, reports
from cyclegate.backlog.registration import Prepared
from cyclegate.config import commands, limits
from cyclegate.config.cycle import Acceptance, Cycle
from cyclegate.config.layout import clean_id
from cyclegate.config.patterns import matches_any, within
from cyclegate.config.policy import Policy
from cyclegate.engine import plans, writer
from cyclegate.engine.project import Project
from cyclegate.engine.terms import backlog_paths, off_limits
from cyclegate.errors import BadInput, Refused
from cyclegate.git import checkout, trees
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.log import person
from cyclegate.lifecycle.status import WrongState
from cyclegate.text import fenced, listed, safe_output, unix_lines, well_formed
from cyclegate.trust.defusing import defused
from cyclegate.trust.plans import Step
from cyclegate.trust.reasons import Code, loggable
from cyclegate.trust.verdicts import Verdict
from cyclegate.workspace.workspace import WorkspaceFactory

_CYCLE_KEYS = {*Cycle.model_fields, *Acceptance.model_fields, "accept", "agent", "command", "test"}
"""A step with one of these keys wants more than a plan can give. Any other is a harmless remark."""
_NAME_LENGTH = 24


def plan(
    project: Project, goal: str, name: str | None, accept: str | None, branch: str | None
) -> str:
    """Register the steps of a new plan, and return its name. If it raises, none is registered."""
    branch, tip = registration.target(project, branch)
    policy = reports.policy_with_backlog(project, branch)
    goal = unix_lines(well_formed(goal)).replace("\0", "").strip()
    if not goal or len(goal) > limits.BUG_REPORT_BYTES:
        raise BadInput(f"Give a goal of up to {limits.BUG_REPORT_BYTES:,} characters.")
    if accept is not None and not accept.strip():
        raise BadInput("--accept is empty. Give a command, or leave it out.", code="usage")
    name = clean_id(reports.id_from(goal, _NAME_LENGTH) if name is None else name)
    writer.take_over(project)
    with project.driving(f"plan {name}"):
        _require_new(project, name)
        factory = plans.workspaces(project, branch, name)
        whole = ev.Plan(name=name, steps=())
        if accept:
            files = _freeze_files(project, accept, policy, tip)
            whole = replace(whole, accept=well_formed(accept), files=files)
            _require_failing(factory, whole)
        budget.panels_folder(project).mkdir(parents=True, exist_ok=True)
        payer = budget.Payer.panel(project, policy, f"plan {name}")
        steps = planner.plan(payer, factory, name, goal, accept)
        ids = tuple(step.id for step in steps)
        whole = replace(whole, steps=ids, spending=tuple(payer.spending()))
        _register(project, whole, goal, steps, branch, policy)
    return name


def _require_new(project: Project, name: str) -> None:
    ledger = project.log.read()
    if name in ledger.plans or ledger.get(name):
        raise WrongState(
            f"Nothing was planned, because {name} exists already: see `cyclegate status {name}`. "
            "Give this plan another name with --id."
        )


def _freeze_files(project: Project, accept: str, policy: Policy, tip: str) -> tuple[ev.Frozen, ...]:
    """Freeze the files that the command names, and the uncommitted tests in the folders it names.

    The code that the steps are to change is left out.
    """
    assert policy.backlog
    named = commands.words_as_paths(accept)
    tests = (*policy.tests, *policy.backlog.tests)
    uncommitted = set(checkout.differences(project.git))
    paths = []
    for path in project.git.fields("ls-files", "-z", "--cached", "--others", "--exclude-standard"):
        if path in named:
            is_wanted = matches_any(tests, path) or not matches_any(policy.backlog.allow, path)
        else:
            is_new_test = path in uncommitted and matches_any(tests, path)
            is_wanted = is_new_test and any(within(path, folder) for folder in named)
        if is_wanted and checkout.kind(project.repo.root, path) == stat.S_IFREG:
            paths.append(path)
    was = trees.entries(project.git, tip, paths)
    frozen = checkout.file_entries(project.git, paths, was, store=True)
    return tuple(ev.Frozen(path, entry) for path, entry in sorted(frozen.items()))


def _require_failing(factory: WorkspaceFactory, whole: ev.Plan) -> None:
    checked = plans.run_accept(factory, whole, factory.base)
    if checked.result.verdict is not Verdict.FAIL or checked.modified:
        output = safe_output(checked.last_lines).strip()
        message = (
            f"Nothing was planned: --accept must fail before the work, but it "
            f"{checked.result.ending}. Give a command that tests what is missing.\n{output}"
        )
        raise Refused(message.strip(), code=Code.BASELINE_MISMATCH)


def _register(
    project: Project, whole: ev.Plan, goal: str, steps: list[Step], branch: str, policy: Policy
) -> None:
    batch = {step.id: [step.on] if step.on else [] for step in steps}
    actor = person(project.repo)
    events: dict[str, ev.Event] = {}
    for step in steps:
        registration.require_new(project, step.id)
        prepared = registration.prepare(project, _cycle_file(step, goal, policy), branch, batch)
        frozen = replace(prepared.registration, plan=whole, no_test=step.kind == "refactor")
        if found := loggable(_objections(project, step, prepared)):
            events[step.id] = ev.Propose(registration=frozen, objections=found, actor=actor)
        else:
            events[step.id] = ev.Register(registration=frozen, preapproved=True, actor=actor)
    for cycle_id, event in events.items():
        registration.open_cycle(project, cycle_id, event)


def _cycle_file(step: Step, goal: str, policy: Policy) -> registration.Source:
    backlog = policy.backlog
    assert backlog
    text = f"{step.goal}\n\nDo only that. It is one step towards this goal:\n{fenced(goal)}"
    allow = step.allow or backlog.allow
    tables: dict[str, registration.Keys] = {
        "": {"title": defused(step.title), "goal": text, "allow": allow, "on": step.on},
        "acceptance": {"run": backlog.run, "tests": backlog.tests or policy.tests},
        "build": {"agent": backlog.agent},
    }
    return registration.from_keys(step.id, tables)._replace(name=f"The step {step.id}")


def _objections(project: Project, step: Step, prepared: Prepared) -> Iterator[str]:
    """Yield a sentence for each thing that a step asks for beyond ``[backlog]``."""
    if keys := [key for key in step.other_keys if key in _CYCLE_KEYS]:
        yield f"It sets {listed(keys)}, which a plan can't. If you accept it, that is left out."
    if step.allow:
        policy = prepared.rules.policy
        protected = off_limits(project, prepared.rules, prepared.tip, set())
        yield from proposals.path_objections(
            prepared.cycle, (), backlog_paths(policy), policy, protected
        )
