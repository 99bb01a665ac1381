"""The log's events: one class for each step in ``states.TABLE``.

This is a stored format, so field names and tags must not change.
"""

from collections.abc import Sequence
from typing import Literal, TypeAlias

from cyclegate.lifecycle.spending import Spend
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.values import Value
from cyclegate.trust.changes import Entry, Oid
from cyclegate.trust.control_results import Controls
from cyclegate.trust.digests import Addition
from cyclegate.trust.reasons import Reason
from cyclegate.trust.reproductions import Identity, Selection, runnable
from cyclegate.trust.requests import Signed
from cyclegate.trust.rulings import Ruling
from cyclegate.trust.statements import Statement
from cyclegate.trust.test_failures import HowItFailed
from cyclegate.trust.verdicts import Measurement, Result


class Frozen(Value, frozen=True):
    """A file frozen at registration. ``was`` is the version that the branch had at the time."""

    path: str
    entry: Entry
    was: Entry | None = None


class Plan(Value, frozen=True, kw_only=True):
    """A job that an agent has split into steps."""

    name: str
    steps: tuple[str, ...]
    """The ids of its cycles, each after the one that it is on."""
    accept: str | None = None
    """The owner's test of the whole."""
    files: tuple[Frozen, ...] = ()
    """That test's files."""
    spending: tuple[Spend, ...] = ()
    """What the planning cost."""


class Issue(Value, frozen=True):
    """The issue on the forge that a cycle's report comes from."""

    number: int
    is_labelled: bool = False
    """Whether `sync` added it because it has the policy's label. If not, the owner ran `add`."""


class Registration(Value, frozen=True, kw_only=True):
    text: str
    """The cycle file. Fields after ``files`` repeat parts, so an idle tick needn't parse it."""
    branch: str
    file: Frozen
    files: tuple[Frozen, ...] = ()
    title: str
    builder: Literal["submit", "script", "agent"]
    after: tuple[str, ...] = ()
    on: str | None = None
    every: float | None = None
    reproduces: bool = False
    """Whether the goal is a report, for which the agent first writes the criterion's test."""
    rounds: int | None = None
    patience: int | None = None
    also_allow: tuple[str, ...] = ()
    """The paths that the owner has added to the cycle's own, with `retry --allow`."""
    no_test: bool = False
    """Whether the owner has excused the cycle from having a test of its own."""
    plan: Plan | None = None
    """The plan that it is a step of."""
    failing: Identity | None = None
    test: "Reproduction | None" = None
    """For `add --failing`: the test that fails on the branch, and that test as a criterion."""
    issue: Issue | None = None

    @property
    def is_refactor(self) -> bool:
        """Whether it is a plan's step that is to keep behaviour as it is."""
        return self.plan is not None and self.no_test


class Work(Value, frozen=True):
    """The work is the difference between two trees."""

    start: Oid
    tree: Oid
    ignored: tuple[str, ...] = ()
    """Git-ignored paths that the build also created."""
    notes: tuple[str, ...] = ()
    fixed: tuple[str, ...] | None = None
    """The paths that the policy's fixers changed, once they have run."""
    statement: Statement | None = None
    """The agent's own account of the work."""
    output: Oid | None = None
    """A blob with the end of what the build printed, if it failed and changed nothing."""
    is_revised: bool = False
    """Whether the owner made it or asked for it, so that it may edit the frozen test."""


class Reproduction(Value, frozen=True):
    """The frozen test that reproduces a report."""

    paths: tuple[str, ...]
    output: Oid
    """A blob with the end of its failing output, which must stay out of the log."""
    summary: str | None = None
    """The agent's description of the test."""
    files: tuple[str, ...] | None = None
    """What ``{files}`` stands for. None means those of ``paths`` that look like tests."""
    selection: Selection | None = None
    """None if the test command lists no tests, so that its exit code decides."""
    failure: HowItFailed = HowItFailed()
    is_revised: bool = False
    """Whether a person has edited it."""

    @property
    def runner_files(self) -> Sequence[str]:
        return runnable(self.paths) if self.files is None else self.files


class TestFindings(Value, frozen=True, kw_only=True):
    """What the first run of the checks found out about the tests themselves."""

    expectations: tuple[str, ...] = ()
    """The old tests that the change breaks, or that no longer check what they did."""
    run_by_gate: Literal["listed", "fails", "unknown"] | None = None
    """What shows that a gate runs a report's test: its list, or its failure without the fix."""
    failed_discards: tuple[int, ...] = ()
    """The discarded tests that the fix fails, as indexes into ``Definition.discarded``."""


class InLine(Value, frozen=True, kw_only=True):
    """Where a second run was made, if it was on top of other drafts. See ``engine.line``."""

    tree: Oid
    """The tree that will land if those drafts land first."""
    ahead: tuple[str, ...]


class Interference(Value, frozen=True, kw_only=True):
    """Other cycles' drafts, on top of which this work doesn't pass."""

    cycles: tuple[str, ...]
    is_duplicate: bool = False
    """Whether they already do this work's job. Otherwise a check fails."""


class Draft(Value, frozen=True):
    commit: Oid
    tree: Oid
    base: Oid
    digest: str
    change: str
    """A fingerprint of the whole diff, so an audit can recognise it after a squash or rebase."""
    trailers: tuple[str, ...] = ()
    """The commit's trailers, apart from the driver's own two."""
    union: tuple[str, ...] = ()
    """The files in which the digest covers only the added lines, and not the lines around them."""


class Revision(Value, frozen=True, kw_only=True):
    """A change to a draft that the owner has made, or asked for."""

    work: Work
    """The draft's work, with the owner's edit if ``is_edited``."""
    is_edited: bool = False
    is_whole: bool = False
    """Whether that person moved the work to another base, so that all of it counts as theirs."""
    note: str | None = None
    """What the builder is to change in that work. Without a note, no build is needed."""
    is_automatic: bool = False
    """Whether `sync` started it, for a conflict or a failing check, and no person asked for it."""
    is_other: bool = False
    """Whether the work is the second agent's fix, in place of the draft's."""


class Approval(Value, frozen=True):
    digest: str
    name: str
    email: str
    branch: str | None = None
    """A new branch to land on, in place of the target."""
    signature: str | None = None
    request: str | None = None
    """The text that was signed, if the approval came from another clone."""
    forge: Literal["review", "merge"] | None = None
    """What the forge says that a maintainer did, if that is the approval. ``name`` is a login."""

    @property
    def approver(self) -> str:
        return self.name if self.forge else f"{self.name} <{self.email}>"


class Pull(Value, frozen=True):
    """The state of a pull request, or of a branch that was pushed in order to open one."""

    state: Literal["pushed", "open", "merged", "closed", "reverted"]
    """``pushed`` means that its pull request has yet to be opened."""
    commit: Oid
    """The commit that was published."""
    number: int | None = None
    url: str | None = None
    checks: Literal["passing", "failing", "pending"] | None = None
    conflicts: bool = False

    @property
    def was_merged(self) -> bool:
        return self.state in ("merged", "reverted")

    @property
    def health(self) -> list[str]:
        """Its checks and its conflicts, in a word or two each."""
        words = [f"checks {self.checks}"] if self.checks else []
        if self.conflicts:
            words.append("conflicts")
        return words


class Event(Value, frozen=True, kw_only=True, tag_field="step"):
    """The fields that every event has. ``Log.append`` fills them in."""

    format: int = 0
    seq: int = 0
    parent: Oid | None = None
    at: str = ""
    actor: str = ""
    cycle: str = ""
    state: State | None = None
    policy: Oid | None = None
    """The commit of the policy in force, if that is on a branch of its own."""
    handles: tuple[str, ...] = ()
    """The ids of what it acts on at the forge, such as comments. None is acted on twice."""

    @property
    def step(self) -> str:
        return str(self.__struct_config__.tag)


class Propose(Event, frozen=True, kw_only=True, tag="propose"):
    registration: Registration
    objections: tuple[str, ...] = ()
    """The reasons that the policy's ``[proposals]`` doesn't pre-approve it."""


class Register(Event, frozen=True, kw_only=True, tag="register"):
    registration: Registration
    preapproved: bool = False
    """Whether the policy's ``[proposals]`` registered it, and not the owner."""


class Baseline(Event, frozen=True, kw_only=True, tag="baseline"):
    base: Oid
    start: Oid
    """The base's tree with the frozen files."""
    sandbox: str
    result: Result | None = None
    """None if the work writes the criterion. The baseline then runs after the build."""


class Submit(Event, frozen=True, kw_only=True, tag="submit"):
    work: Work


class Attempt(Event, frozen=True, kw_only=True, tag="attempt"):
    number: int
    override: str | None = None
    """The owner's reason for going above the autonomy ceiling."""
    round: int = 0
    """If it starts a round, that round's number. It then doesn't count as an attempt."""


class Keep(Event, frozen=True, kw_only=True, tag="keep"):
    work: Work
    """What a build had done when it was cut short. The next attempt is shown it."""


class Build(Event, frozen=True, kw_only=True, tag="build"):
    work: Work


class Setback(Event, frozen=True, kw_only=True):
    """The base of the events that can report a command's failure."""

    output: Oid | None = None
    """A blob with the end of that command's output, which must stay out of the log itself."""


class Round(Setback, frozen=True, kw_only=True, tag="round"):
    number: int
    kept: Work | None = None
    """If the round was kept, its work together with that of the earlier kept rounds."""
    reason: Reason | None = None
    """Why it was dropped."""
    is_final: bool = False
    """Whether that reason also rules out another round."""
    gain: Measurement | None = None
    """Its measured gain over the last kept round."""
    summary: str | None = None
    """The agent's description of the round, or else the paths that it changed."""


class Conclude(Event, frozen=True, kw_only=True, tag="conclude"):
    work: Work
    why: str
    """A sentence that says why the rounds ended."""


class Reproduce(Event, frozen=True, kw_only=True, tag="reproduce"):
    reproduction: Reproduction
    start: Oid
    """The base's tree with the test."""
    result: Result


class Doubt(Setback, frozen=True, kw_only=True, tag="doubt"):
    reason: Reason
    tree: Oid
    """The test that goes back to its writer. If it is handed in again, it is frozen."""


class Unfreeze(Setback, frozen=True, kw_only=True, tag="unfreeze"):
    reason: Reason | None = None
    is_rewrite: bool = False
    """Whether the test may simply be wrong, as opposed to having a fault that a run showed."""
    fixes: tuple[Work, ...] = ()
    """The fixes to try against the next test, before another is paid for."""


class Consult(Setback, frozen=True, kw_only=True, tag="consult"):
    reason: Reason
    """Why the first agent's last attempt was refused."""


class Opinion(Event, frozen=True, kw_only=True, tag="opinion"):
    agent: str
    work: Work | None = None
    reason: Reason | None = None
    """Why there is no work, or why it doesn't meet the criterion."""


class Bound(Event, frozen=True, kw_only=True, tag="bound"):
    work: Work | None = None
    """Replaces the build's work, if the policy's fixers ran on it."""


class Gate(Event, frozen=True, kw_only=True, tag="gate"):
    results: tuple[Result, ...]
    sandbox: str
    baseline: Result | None = None
    tests: TestFindings = TestFindings()


class Record(Event, frozen=True, kw_only=True, tag="record"):
    tree: Oid
    additions: tuple[Addition, ...] = ()


class Stage(Event, frozen=True, kw_only=True, tag="stage"):
    tree: Oid
    record: str
    """The text of record.json."""
    controls: Controls | None = None


class Verify(Event, frozen=True, kw_only=True, tag="verify"):
    tree: Oid
    results: tuple[Result, ...]
    sandbox: str
    baseline: Result | None = None
    """The criterion without the work, if the run had another base than the last baseline."""
    base_tree: Oid | None = None
    """The tree that the run compared the work with."""
    in_line: InLine | None = None
    interference: Interference | None = None
    is_reused: bool = False
    """Whether nothing ran, because the cycle's last second run was on this very tree."""

    @property
    def checked_tree(self) -> Oid:
        """The tree that passed. ``tree`` is the staged one."""
        return self.in_line.tree if self.in_line else self.tree


class Drafted(Event, frozen=True, kw_only=True, tag="draft"):
    draft: Draft
    paths: tuple[str, ...]


class Approve(Event, frozen=True, kw_only=True, tag="approve"):
    approval: Approval


class Reaffirm(Event, frozen=True, kw_only=True, tag="reaffirm"):
    pass


class Intend(Event, frozen=True, kw_only=True, tag="intend"):
    commit: Oid


class Land(Event, frozen=True, kw_only=True, tag="land"):
    commit: Oid
    branch: str


class Follow(Event, frozen=True, kw_only=True, tag="follow"):
    pull: Pull


class Accept(Event, frozen=True, kw_only=True, tag="accept"):
    """Makes the commit in the pull request the cycle's result, whatever was built since."""

    commit: Oid
    approval: Approval


class Ignore(Event, frozen=True, kw_only=True, tag="ignore"):
    """Records that a maintainer's command couldn't be carried out, so that it never will be."""

    note: str


class Return(Event, frozen=True, kw_only=True, tag="return"):
    reason: Reason


class Replay(Event, frozen=True, kw_only=True, tag="replay"):
    pass


class Rebase(Event, frozen=True, kw_only=True, tag="rebase"):
    base: Oid
    work: Work
    """The approved work, merged onto ``base``."""


class Refuse(Setback, frozen=True, kw_only=True, tag="refuse"):
    reason: Reason
    refund: bool = False
    """Whether the attempt is given back, because the branch moved or the fix was a kept one."""


class Fail(Setback, frozen=True, kw_only=True, tag="fail"):
    reason: Reason
    refund: bool = False
    """Whether the attempt is given back, because the frozen test is at fault."""


class Wait(Setback, frozen=True, kw_only=True, tag="wait"):
    reason: Reason | None = None
    waiting_for: tuple[str, ...] = ()
    refund: bool = False
    """Whether the attempt that was just counted is given back."""
    held: Reason | None = None
    """The check that failed. The base may be the cause, so the work isn't refused yet."""


class Spent(Event, frozen=True, kw_only=True, tag="spend"):
    spend: Spend


class Settle(Event, frozen=True, kw_only=True, tag="settle"):
    pass


class Block(Event, frozen=True, kw_only=True, tag="block"):
    findings: Oid
    """The id of a blob with the findings. They quote the work, which must stay out of the log."""
    keys: tuple[str, ...]
    """The keys of the findings that have no ruling yet."""


class Adjudicate(Event, frozen=True, kw_only=True, tag="adjudicate"):
    rulings: tuple[Ruling, ...]


class Correct(Event, frozen=True, kw_only=True, tag="correct"):
    rulings: tuple[Ruling, ...]


class Unblock(Event, frozen=True, kw_only=True, tag="unblock"):
    pass


class Reject(Event, frozen=True, kw_only=True, tag="reject"):
    note: str
    request: Signed | None = None


class Amendment(Event, frozen=True, kw_only=True):
    """The base of the decisions that may change a part of the cycle's definition."""

    registration: Registration | None = None
    reproduction: Reproduction | None = None


class Retry(Amendment, frozen=True, kw_only=True, tag="retry"):
    note: str | None = None
    new_test: bool = False
    """Whether the frozen test is discarded, so that the agent writes a new one."""
    fixes: tuple[Work, ...] = ()
    """The earlier fixes to try again, before another is paid for."""

    @property
    def drops_test(self) -> bool:
        return self.new_test or bool(self.registration and self.registration.no_test)


class Revise(Amendment, frozen=True, kw_only=True, tag="revise"):
    revision: Revision
    message: str | None = None
    """The commit message from now on."""
    request: Signed | None = None
    pushed: Oid | None = None
    """The commit that a teammate pushed onto the pull request, if the edit comes from that."""


class Replace(Event, frozen=True, kw_only=True, tag="replace"):
    registration: Registration
    note: str | None = None
    """A note for the next attempt."""


class Undo(Event, frozen=True, kw_only=True, tag="undo"):
    pass


class Withdraw(Event, frozen=True, kw_only=True, tag="withdraw"):
    note: str | None = None


class Pause(Event, frozen=True, kw_only=True, tag="pause"):
    """Pauses the whole loop. Like ``Resume``, it belongs to no cycle."""

    note: str | None = None


class Resume(Event, frozen=True, kw_only=True, tag="resume"):
    pass


class TryPlan(Event, frozen=True, kw_only=True, tag="try-plan"):
    """The result of the owner's test of a whole plan. It belongs to no one cycle."""

    plan: str
    digests: tuple[str | None, ...]
    """The digest of each step that it ran with."""
    tree: Oid | None = None
    """The branch with all the steps. None if the test couldn't be run."""
    result: Result


def request_in(event: Event) -> Signed | None:
    """Return the request from another clone that an event answers, if there is one."""
    if isinstance(event, Approve) and event.approval.request:
        return Signed(event.approval.request, event.approval.signature or "")
    return event.request if isinstance(event, Reject | Revise) else None


# fmt: off
AnyEvent: TypeAlias = (
    Propose | Register | Baseline | Submit | Attempt | Build | Bound | Gate | Record | Stage
    | Verify | Drafted | Approve | Reaffirm | Intend | Land | Return | Replay | Refuse | Fail
    | Wait | Spent | Settle | Block | Adjudicate | Unblock | Reject | Retry | Withdraw
    | Keep | Rebase | Reproduce | Doubt | Unfreeze | Consult | Opinion | Round | Conclude
    | Revise | Replace | Undo | Correct | Follow | Accept | Ignore | Pause | Resume
    | TryPlan
)
# fmt: on
