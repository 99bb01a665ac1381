"""Gathers everything that the owner needs to decide on a cycle, for the CLI and the web pages.

A review is built from a single status, whose trees never change. So the diff that it shows always
matches its digest, whatever the driver does in the meantime.
"""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from cyclegate.backlog.proposals import commands_of
from cyclegate.config import commands, limits
from cyclegate.config.cycle import Cycle
from cyclegate.config.fields import Runs
from cyclegate.config.layout import LAYOUTS
from cyclegate.engine import line, stacks
from cyclegate.engine.conflicts import conflicting
from cyclegate.engine.messages import body_of
from cyclegate.engine.observer import situation_of
from cyclegate.engine.project import Project, cycle_of
from cyclegate.engine.terms import Terms
from cyclegate.git import history, trees
from cyclegate.git.patches import FileDiff, Hunk, Role, in_reading_order
from cyclegate.lifecycle.situation import Situation, current_reason
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.status import Status
from cyclegate.review import concerns, other_changes, plans
from cyclegate.review.comparison import compare
from cyclegate.review.concerns import Concern
from cyclegate.review.decisions import Occurrence, occurrences
from cyclegate.review.other_changes import DiscardedTest, KeptFix, SecondOpinion
from cyclegate.review.stacks import Stack, stack_of
from cyclegate.text import well_formed
from cyclegate.trust import trailers
from cyclegate.trust.changes import Oid
from cyclegate.trust.test_failures import HowItFailed
from cyclegate.trust.verdicts import Result
from cyclegate.workspace.outputs import Outputs, label_of, tail

_WHOLE_FILE = 2**28
"""Enough lines of diff context to show any file in full."""


class Criterion(Struct, frozen=True):
    """A cycle's criterion, with its results before and after the work."""

    run: str
    before: Result | None
    before_matches: str | None
    after: Result | None
    frozen: tuple[str, ...]
    written: tuple[str, ...]
    """The criterion's files that the work itself supplies."""
    sealed: tuple[str, ...]


class Reproduction(Struct, frozen=True):
    """The test that an agent wrote for a report, before any fix existed."""

    paths: tuple[str, ...]
    output: str
    """The end of what it printed when it first failed. Empty in a clone that lacks it."""
    summary: str | None
    """The agent's own words."""
    failure: HowItFailed
    run_by_gate: str | None
    is_revised: bool


class Command(Struct, frozen=True):
    """One of the cycle's own commands, with the hosts and variables that it is given."""

    key: str
    run: str
    network: tuple[str, ...] = ()
    pass_env: tuple[str, ...] = ()


class Review(Struct, frozen=True, kw_only=True):
    """A cycle's plan, results, findings and diff."""

    status: Status
    situation: Situation
    goal: str
    allow: tuple[str, ...]
    commands: tuple[Command, ...]
    reproduction: Reproduction | None
    criterion: Criterion
    gates: tuple[Result, ...]
    """The results on the staged tree if it has been verified, otherwise those in the workspace."""
    checked_on: Oid | None
    """The base that those results are from."""
    checked_with: tuple[str, ...]
    """The other drafts on top of which the second run was made."""
    stack: Stack | None
    plan: str | None
    """A summary of the plan that the cycle belongs to, if any."""
    behind: bool
    """Whether the branch has moved on since the draft, so that landing checks it again."""
    conflicts_with: tuple[str, ...]
    """The undecided cycles that a draft conflicts with. Whichever lands second is rebuilt."""
    failing_output: str
    lapse_output: str
    """The end of the output that stopped an approved draft, once the cycle has moved on."""
    findings: tuple[Occurrence, ...]
    second_look: tuple[Concern, ...]
    diff: tuple[FileDiff, ...] | None
    """None if this repository doesn't have the change. A clone only gets it once it has landed."""
    message: str
    """The commit message, without the trailers that identify the cycle and the log."""
    since: tuple[FileDiff, ...] | None
    """How the work differs from the draft before this one. None if there was no such draft."""
    discarded_tests: tuple[DiscardedTest, ...]
    kept_fixes: tuple[KeptFix, ...]
    """If the cycle has failed, the fixes that it made, the best first."""
    second_opinion: SecondOpinion | None

    @property
    def cut(self) -> list[str]:
        """The files whose diff was too long to show in full."""
        return [file.path for file in self.diff or () if file.cut]

    @property
    def unruled(self) -> list[Occurrence]:
        return [each for each in self.findings if each.ruling is None]


class Output(NamedTuple):
    label: str
    text: str


def review(project: Project, cycle_id: str) -> Review:
    """Build the review of a cycle in its current state."""
    ledger = project.log.read()
    status = ledger[cycle_id]
    cycle = cycle_of(status.definition)
    tip = project.target(status.branch)
    results = status.evidence.verified or status.evidence.gated
    sides = _trees_to_compare(project, status)
    diff = diff_of(project, status, *sides) if sides else None
    is_draft = status.state in (State.DRAFTED, State.APPROVED)
    failing_output = _current_failing_output(status)
    lapse = status.decision.lapse
    lapse_output = lapse.output if lapse and lapse.output != failing_output else None
    terms, run = Terms.of(project, status), status.evidence.second_run
    plan = status.registration.plan
    opinion = other_changes.second_opinion(terms, status) if sides else None
    return Review(
        status=status,
        situation=situation_of(project, status),
        goal=cycle.goal.strip(),
        allow=(*cycle.allow, *status.registration.also_allow),
        commands=tuple(_commands(project, cycle, tip)),
        reproduction=_reproduction(project, status),
        criterion=Criterion(
            run=commands.written(cycle.acceptance.run),
            before=status.baseline,
            before_matches=cycle.acceptance.before_matches,
            after=results[0] if results else None,
            frozen=status.definition.frozen_paths,
            written=cycle.acceptance.written,
            sealed=cycle.acceptance.sealed,
        ),
        gates=results[1:],
        checked_on=_checked_on(status),
        checked_with=run.in_line.ahead if run and run.in_line else (),
        stack=stack_of(project, status),
        plan=plans.summary(ledger, plan.name) if plan else None,
        behind=status.state is State.DRAFTED and not _is_up_to_date(project, status),
        conflicts_with=_conflicting(project, status) if is_draft and sides else (),
        failing_output=project.read_output(failing_output).rstrip(),
        lapse_output=project.read_output(lapse_output).rstrip(),
        findings=tuple(occurrences(project, status)),
        second_look=(
            *concerns.about_tests(status, opinion),
            *concerns.about_other_drafts(ledger, status, concerns.later_clashes(ledger)),
            *concerns.in_results(results),
            *(concerns.in_change(terms, diff, sides, tip) if diff and sides else ()),
        ),
        diff=diff,
        message=_message(status),
        since=_diff_since_last_draft(project, status),
        discarded_tests=tuple(other_changes.discarded_tests(terms, status)),
        kept_fixes=other_changes.fixes_of_failed_cycle(terms, status) if sides else (),
        second_opinion=opinion,
    )


def _checked_on(status: Status) -> Oid | None:
    """Return the base of the latest run of the gates, or None if they haven't run."""
    evidence = status.evidence
    if evidence.verified:
        return status.base
    if evidence.gated:
        return evidence.gated_on or status.base
    return None


def _current_failing_output(status: Status) -> Oid | None:
    """Return the blob with a failed check's output, unless the cycle has moved on since."""
    is_stopped = status.state in (State.BASELINED, State.FAILED) and current_reason(status)
    if status.held or (is_stopped and status.refusal):
        return status.failing_output
    return None


def _is_up_to_date(project: Project, status: Status) -> bool:
    """Whether the branch, or the step under it, is as the draft's second run expected."""
    footing = stacks.footing_of(project, status)
    if footing.commit == status.base:
        return True
    return any(each.id == status.id for each in line.drafts(project, status.branch))


def _conflicting(project: Project, status: Status) -> tuple[str, ...]:
    """Return the cycles that conflict with a draft. Those in its line are known to merge."""
    in_line = line.drafts(project, status.branch)
    is_in_line = any(each.id == status.id for each in in_line)
    known = in_line if is_in_line else ()
    return conflicting(project, status, known, most_merges=limits.REVIEW_MERGES)


def latest_output(project: Project, status: Status) -> Output | None:
    """Return the end of the output of the cycle's current or most recent command."""
    files = Outputs(project.repo, status.id).files()
    return Output(label_of(files[-1]), tail(files[-1])) if files else None


def _message(status: Status) -> str:
    others = status.draft.trailers if status.draft else ()
    return "\n".join([trailers.escaped(body_of(status.definition)), *others]).strip()


def _diff_since_last_draft(project: Project, status: Status) -> tuple[FileDiff, ...] | None:
    """Compare the work with the previous draft's on one base, to leave out the branch's changes."""
    decision, draft, git = status.decision, status.draft, project.git
    previous = decision.lapse.version if decision.lapse else decision.previous_draft
    if not (previous and draft and status.latest) or previous.draft.digest == draft.digest:
        return None
    old, work = previous.work, status.latest.work
    if not history.has_all(project.git, [old.start, old.tree, work.start, work.tree]):
        return None
    tree, conflicts = trees.merge(git, old.start, old.tree, work.start)
    if conflicts:  # Use the previous draft's whole version of each file that it changed.
        edits = {change.path: change.new for change in trees.changes(git, old.start, old.tree)}
        tree = trees.edit(git, work.start, edits)
    return in_reading_order(compare(git, tree, work.tree))


def _reproduction(project: Project, status: Status) -> Reproduction | None:
    if not (test := status.definition.reproduction):
        return None
    return Reproduction(
        test.paths,
        project.read_output(test.output).rstrip(),
        test.summary,
        test.failure,
        status.evidence.tests.run_by_gate,
        test.is_revised,
    )


def _commands(project: Project, cycle: Cycle, tip: Oid | None) -> Iterator[Command]:
    tables: dict[str, Runs | None] = {"acceptance.run": cycle.acceptance, "build.run": cycle.build}
    tables |= {f"records[{n}].run": record for n, record in enumerate(cycle.records)}
    for key, command in commands_of(cycle).items():
        access = (table.network, table.pass_env) if (table := tables.get(key)) else ()
        yield Command(key, commands.written(command), *access)
    if cycle.build and cycle.build.agent:
        agent = project.rules(tip).policy.agents.get(cycle.build.agent) if tip else None
        access = (agent.network, agent.pass_env) if agent else ()
        yield Command("build.agent", cycle.build.agent, *access)


def _trees_to_compare(project: Project, status: Status) -> tuple[Oid, Oid] | None:
    """Pick the trees to compare: those of the draft, the latest work, or the frozen files."""
    start, staged = status.candidates.start, status.evidence.staged
    work = status.latest.work if status.latest else None
    if status.draft:
        sides = status.draft.base, status.draft.tree
    elif status.definition.reproduction and start:
        tree = work.tree if work and work.start == start.tree else start.tree
        sides = start.base, staged or tree
    elif work:
        sides = work.start, staged or work.tree
    else:
        return _frozen_trees(project, status)
    return sides if history.has_all(project.git, sides) else None


def _frozen_trees(project: Project, status: Status) -> tuple[Oid, Oid] | None:
    files = (*status.registration.files, status.registration.file)
    blobs = [entry.oid for f in files for entry in (f.entry, f.was) if entry]
    if not history.has_all(project.git, blobs):
        return None
    git, nothing = project.git, trees.empty_tree(project.git)
    # Omit unchanged frozen files from the old side, so that the diff shows them in full.
    was = {f.path: f.was for f in files if f.was and f.was != f.entry}
    return trees.edit(git, nothing, was), trees.edit(git, nothing, {f.path: f.entry for f in files})


def diff_of(project: Project, status: Status, old: Oid, new: Oid) -> tuple[FileDiff, ...]:
    """Return the diff between two of a cycle's trees, with each file's role, in reading order."""
    roles = _roles(project, status)
    registered = (*status.registration.files, status.registration.file)
    untouched = {file.path for file in registered if file.was == file.entry and not status.latest}
    search = status.evidence.controls.search if status.evidence.controls else None
    unwitnessed = search.unwitnessed if search else ()

    def with_role(file: FileDiff) -> FileDiff:
        parts = tuple(part for part in unwitnessed if part.path == file.path)
        file = replace(file, role=roles.get(file.path, Role.WORK), unwitnessed=parts)
        return _as_unchanged(file) if file.path in untouched else file

    files = compare(
        project.git, old, new, 3 if status.latest or status.definition.reproduction else _WHOLE_FILE
    )
    return in_reading_order(map(with_role, files))


def _as_unchanged(file: FileDiff) -> FileDiff:
    """Turn the diff of an added file into a listing of an unchanged one."""
    hunks = (
        Hunk("@@ -1 +1 @@", tuple(f" {text[1:]}" for text in hunk.lines if text[0] == "+"))
        for hunk in file.hunks
    )
    return replace(file, old_mode=file.new_mode, added=0, hunks=tuple(hunks))


def _roles(project: Project, status: Status) -> dict[str, Role]:
    """Map each path to its role. A file that the work touched is work, even if a record did too."""
    own = status.registration.file.path
    work = status.latest.work if status.latest else None
    records = [each.record(status.id) for each in LAYOUTS if each.cycle(status.id) == own]
    roles = dict.fromkeys([own, *records], Role.DRIVER)
    roles |= {addition.path: Role.RECORD for addition in status.evidence.additions}
    frozen = Role.REPRODUCTION if status.definition.reproduction else Role.FROZEN
    roles |= dict.fromkeys(status.definition.frozen_paths, frozen)
    if work and history.has_all(project.git, [work.start, work.tree]):
        changes = trees.changes(project.git, work.start, work.tree)
        roles |= {well_formed(change.path): Role.WORK for change in changes}
    return roles
