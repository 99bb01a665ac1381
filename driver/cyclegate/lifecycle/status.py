"""The status of one cycle. ``fold`` computes it from the cycle's events."""

from msgspec import Struct

from cyclegate.errors import Refused
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.rounds import Rounds
from cyclegate.lifecycle.spending import Spend
from cyclegate.lifecycle.states import FINISHED, State
from cyclegate.trust.changes import Oid
from cyclegate.trust.control_results import Controls
from cyclegate.trust.digests import Addition
from cyclegate.trust.reasons import Reason
from cyclegate.trust.rulings import Ruling
from cyclegate.trust.verdicts import Result


class WrongState(Refused):
    code = "wrong-state"


class Version(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A draft, with everything that `undo` needs to restore it."""

    draft: ev.Draft
    work: ev.Work
    registration: ev.Registration
    reproduction: ev.Reproduction | None = None
    message: str | None = None
    agent_message: str | None = None
    rounds: Rounds = Rounds()

    @property
    def objects(self) -> list[Oid]:
        files = (self.registration.file, *self.registration.files)
        output = [self.reproduction.output] if self.reproduction else []
        blobs = [*output, *(file.entry.oid for file in files)]
        return [self.draft.commit, self.work.start, self.work.tree, *blobs]


class Status(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Everything that the log says about one cycle."""

    id: str
    state: State
    registration: ev.Registration
    opened: int
    """The sequence number of the cycle's first event."""
    seq: int = 0
    at: str = ""
    """``seq`` and ``at`` are the sequence number and the time of its latest event."""
    objections: tuple[str, ...] = ()
    """Why a proposal waits for the owner. It is empty once the cycle is registered."""
    preapproved: bool = False

    # The base
    base: Oid | None = None
    start: Oid | None = None
    """The tree that a build starts from: the base with the frozen files."""
    baseline: Result | None = None
    sandbox: str | None = None

    # For a cycle from a report
    reproduction: ev.Reproduction | None = None
    """Its content is the difference between ``base`` and ``start``."""
    shelved: ev.Work | None = None
    """A fix that is set aside while its test is written again."""
    agent_message: str | None = None
    """The commit message that the agent gave for its fix."""

    # Attempts
    attempts: int = 0
    rebuilds: int = 0
    """How many attempts were given back because the branch moved."""
    candidates: int = 0
    """How many attempts and rounds have made new work. Unlike ``attempts``, it is never reset."""
    rounds: Rounds = Rounds()
    is_building: bool = False
    """Whether an attempt has been counted, and its build hasn't ended."""
    override: str | None = None
    """The owner's reason for letting the latest attempt go above the autonomy ceiling."""
    work: ev.Work | None = None
    """The latest work, even if it was refused."""
    carried: ev.Work | None = None
    """Submitted or replayed work, which the next build step uses instead of building."""
    uncounted: bool = False
    """Whether the carried work was just submitted, and is still to be counted as an attempt."""
    submitted: Oid | None = None
    """The tree that was last submitted, before any fixer or merge changed it."""
    was_verified: bool = False
    """Whether the latest work has passed every check, on this base or an earlier one."""
    was_cut_short: bool = False
    """Whether the latest work comes from a build that didn't finish."""
    earlier_trees: tuple[Oid, ...] = ()
    """The work that later attempts replaced, which is kept until the cycle ends."""
    refused_trees: tuple[Oid, ...] = ()
    refusal: Reason | None = None
    note: str | None = None
    """The owner's note for the next attempt."""
    spending: tuple[Spend, ...] = ()

    # Results for the latest work
    gated: tuple[Result, ...] = ()
    gated_on: Oid | None = None
    """The base that ``gated`` and ``baseline`` are from, if the work has been rebased since."""
    recorded: Oid | None = None
    additions: tuple[Addition, ...] = ()
    staged: Oid | None = None
    controls: Controls | None = None
    verified: tuple[Result, ...] = ()
    draft: ev.Draft | None = None
    last_digest: str | None = None
    """The latest draft's digest, which is kept during a replay."""

    # Revising
    last_draft: Version | None = None
    """The latest draft, which is kept whatever has happened since."""
    previous_draft: Version | None = None
    """The latest draft at the time when the owner last sent the cycle back."""
    revision: ev.Revision | None = None
    """The owner's revision, until it leads to a draft. Builds go on from its work."""
    is_owners_work: bool = False
    """Whether the owner supplied the work, so that no build may replace it before a retry."""
    message: str | None = None
    """The owner's commit message, in place of the title and the goal."""

    # Waiting
    delay: Reason | None = None
    """Why the cycle is waiting, unless it waits for other cycles or for the owner."""
    held: Reason | None = None
    """For held work, the refusal that it would have had if it were known to be at fault."""
    is_hold_overruled: bool = False
    """Whether the owner has retried held work, so that every failure goes back to the builder."""
    waiting_for: tuple[str, ...] = ()
    blocked_from: State | None = None
    findings: tuple[Oid, ...] = ()
    unruled: tuple[str, ...] = ()
    """The keys of the findings that block the cycle."""
    rulings: tuple[Ruling, ...] = ()

    # Landing
    approval: ev.Approval | None = None
    approved_seq: int = 0
    """The sequence number of the approval, which gives the cycle its place in the queue."""
    intended: Oid | None = None
    """The commit that a landing has begun to put on the branch."""
    landed: Oid | None = None
    pull: ev.Pull | None = None
    earlier_commits: tuple[Oid, ...] = ()
    """The commits that it landed on its own branch before it was revised."""

    @property
    def reason(self) -> Reason | None:
        return self.delay or self.refusal

    @property
    def branch(self) -> str:
        return self.registration.branch

    @property
    def lands_on(self) -> str:
        return (self.approval and self.approval.branch) or self.branch

    @property
    def pull_branch(self) -> str:
        """The branch that it lands on if the policy has ``[forge]``."""
        return f"cycle/{self.id}"

    @property
    def awaits_merge(self) -> bool:
        """Whether it has landed on ``pull_branch``, and isn't known to be merged."""
        is_merged = self.pull is not None and self.pull.state == "merged"
        return self.state is State.LANDED and self.lands_on == self.pull_branch and not is_merged

    @property
    def is_landing(self) -> bool:
        """Whether a landing may have begun to write, and so has to be finished before any other."""
        return self.state is State.APPROVED and self.intended is not None

    @property
    def is_reproducing(self) -> bool:
        """Whether the cycle comes from a report, and has no frozen test yet."""
        return self.registration.reproduces and self.reproduction is None

    @property
    def round(self) -> int:
        """The number of the round that is under way or next, or 0 if there is none."""
        is_in_rounds = self.registration.rounds and not self.rounds.ending
        return len(self.rounds.finished) + 1 if is_in_rounds else 0

    @property
    def frozen_paths(self) -> tuple[str, ...]:
        """The criterion's files, which the work may not touch."""
        registered = tuple(file.path for file in self.registration.files)
        return self.reproduction.paths if self.reproduction else registered

    @property
    def takes_work(self) -> bool:
        """Whether the cycle is at a point where work may be submitted."""
        return self.state in (State.REGISTERED, State.BASELINED) or self.held is not None

    @property
    def objects(self) -> set[Oid]:
        """The git objects that ``git gc`` must keep for this cycle."""
        if self.state in FINISHED and not self.awaits_merge:
            return self.needed_objects
        drafts = filter(None, (self.last_draft, self.previous_draft))
        return self.needed_objects.union(self.earlier_trees, *(each.objects for each in drafts))

    @property
    def needed_objects(self) -> set[Oid]:
        """The git objects without which the cycle can't go on."""
        kept = [self.draft.commit if self.draft else None]
        if self.state is State.WITHDRAWN:
            kept += [self.work.tree if self.work else None, self.submitted]
        if self.state not in FINISHED:
            files = (self.registration.file, *self.registration.files)
            revised = self.revision.work if self.revision else None
            works = filter(None, (self.work, self.carried, self.shelved, revised, self.rounds.kept))
            kept += [file.entry.oid for file in files]
            kept += [tree for work in works for tree in (work.start, work.tree)]
            kept += [self.base, self.start, self.submitted, self.recorded, self.staged]
            kept += [self.intended, *self.findings]
            kept += [self.reproduction.output if self.reproduction else None]
        return set(filter(None, kept))
