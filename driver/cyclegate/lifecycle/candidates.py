"""The pieces of work that a cycle has had, and the base that the next one starts from."""

from enum import StrEnum

from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.definition import Definition
from cyclegate.lifecycle.evidence import Evidence
from cyclegate.lifecycle.rounds import Rounds
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.values import Value, replace
from cyclegate.trust.changes import Oid
from cyclegate.trust.reasons import Reason
from cyclegate.trust.verdicts import Result


class Start(Value, frozen=True, kw_only=True):
    """Where a build starts."""

    base: Oid
    """The commit that the cycle is checked against."""
    tree: Oid
    """The base's tree with the frozen files. A report's test is the difference between the two."""
    baseline: Result | None = None
    """The criterion's result without the work."""


class Maker(StrEnum):
    """Who made a piece of work."""

    BUILDER = "builder"
    SECOND_AGENT = "second-agent"
    TEST_WRITER = "test-writer"
    SUBMITTER = "submitter"
    OWNER = "owner"


class Candidate(Value, frozen=True, kw_only=True):
    """One piece of work, and what is known about it."""

    work: ev.Work
    base: Oid | None = None
    """The commit that it was built on or merged onto. None until a step has done either."""
    maker: Maker = Maker.BUILDER
    evidence: Evidence = Evidence()
    refusal: Reason | None = None
    was_verified: bool = False
    """Whether it has passed every check, on this base or an earlier one."""
    was_cut_short: bool = False
    """Whether it comes from a build that didn't finish."""
    was_drafted: bool = False
    is_kept: bool = False
    """Whether it is an earlier fix that is being tried again, which costs no attempt."""


class Carried(Value, frozen=True, kw_only=True):
    """Existing work, which the next build step takes instead of building."""

    work: ev.Work
    maker: Maker = Maker.BUILDER
    is_counted: bool = True
    """Whether it has already used an attempt."""
    is_kept: bool = False


class Version(Value, frozen=True, kw_only=True):
    """A draft, with everything that `undo` needs to restore it."""

    draft: ev.Draft
    work: ev.Work
    definition: Definition
    rounds: Rounds = Rounds()
    maker: Maker = Maker.BUILDER
    edits: tuple[ev.Work, ...] = ()
    """The edits that a person has made to it, or to the drafts before it."""
    is_rejected: bool = False

    @property
    def objects(self) -> list[Oid]:
        return [self.draft.commit, self.work.start, self.work.tree, *self.definition.objects]


class Candidates(Value, frozen=True, kw_only=True):
    start: Start | None = None
    sandbox: str | None = None
    """The containment level of the latest run of the checks."""
    latest: Candidate | None = None
    """The latest work, even if it was refused."""
    earlier: tuple[Candidate, ...] = ()
    """The work that later attempts replaced, oldest first. It is kept until the cycle ends."""
    carried: Carried | None = None
    shelved: tuple[ev.Work, ...] = ()
    """Earlier fixes to try, in order, before another is built. They wait for a frozen test."""
    opinion: ev.Opinion | None = None
    is_consulting: bool = False
    """Whether the first agent has failed, so that the next build is the second agent's."""
    submitted: ev.Work | None = None
    """The work that was last submitted, before any fixer or merge changed it."""

    def after(self, event: ev.Event, state: State, definition: Definition) -> "Candidates":
        """Return the candidates after an event. The other arguments are from before it."""
        match event:
            # New work
            case ev.Baseline():
                start = Start(base=event.base, tree=event.start, baseline=event.result)
                pinned = replace(self, start=start, sandbox=event.sandbox)
                return pinned if definition.is_reproducing else pinned._taking_from_shelf()
            case ev.Submit():
                carried = Carried(work=event.work, maker=Maker.SUBMITTER, is_counted=False)
                return replace(self._set_aside(), carried=carried, submitted=event.work)
            case ev.Attempt() if event.round:
                return replace(self._set_aside(), latest=None)
            case ev.Attempt():
                return self._set_aside()._with_carried_counted(True)
            case ev.Keep():
                unfinished = self._built(event.work, definition)
                return replace(self, latest=replace(unfinished, was_cut_short=True))
            case ev.Build():
                return replace(self, latest=self._built(event.work, definition), carried=None)
            case ev.Bound(work=ev.Work() as fixed):
                return replace(self, latest=replace(self._current, work=fixed))

            # Checking it
            case ev.Gate() | ev.Record() | ev.Stage() | ev.Verify() | ev.Drafted():
                return self._with_evidence(event)
            case ev.Refuse() if not definition.is_reproducing:
                return self._refused(event.reason, state)._taking_from_shelf()
            case ev.Refuse() | ev.Fail() | ev.Doubt():
                return replace(self._refused(event.reason, state), is_consulting=False)

            # A second opinion
            case ev.Consult():
                return replace(self._refused(event.reason, state), is_consulting=True)
            case ev.Opinion(work=ev.Work() as work) if self.is_consulting:
                carried = Carried(work=work, maker=Maker.SECOND_AGENT)
                consulted = replace(self._set_aside(), is_consulting=False)
                return replace(consulted, opinion=event, carried=carried)
            case ev.Opinion():
                return replace(self, opinion=event, is_consulting=False)

            # The base has moved
            case ev.Replay() if state is State.BASELINED:
                return self
            case ev.Replay():
                return self._unchecked()._carrying_latest()
            case ev.Rebase():
                return self._rebased(event)

            # A report's test, and rounds
            case ev.Reproduce():
                return self._with_frozen_test(event)
            case ev.Unfreeze():
                return replace(self._without_frozen_test(), shelved=event.fixes)
            case ev.Round():
                ended = replace(self._set_aside(), carried=None)
                return replace(ended, latest=None) if event.kept else ended
            case ev.Conclude():
                return replace(self._set_aside(), latest=self._new(event.work))._carrying_latest()

            # The owner's decisions
            case ev.Retry():
                return self._retried(event, definition)
            case ev.Revise():
                return self._revised(event.revision)
            case ev.Replace():
                return self._redefined(definition.registration, event.registration)
        return self

    def restored(self, version: Version) -> "Candidates":
        """Return the candidates after `undo`, which brings back an earlier draft's work."""
        base, work = version.draft.base, version.work
        baseline = self.start.baseline if self.start else None
        return replace(
            self._restarted(),
            start=Start(base=base, tree=work.start, baseline=baseline),
            latest=Candidate(work=work, base=base, maker=version.maker, was_verified=True),
            carried=Carried(work=work, maker=version.maker, is_counted=False),
        )

    def is_trying_kept_fix(self, state: State) -> bool:
        """Whether the work in hand is an earlier fix, which has already been paid for."""
        in_hand = self.carried if state is State.BASELINED else self.latest
        return in_hand is not None and in_hand.is_kept

    def with_start(self, base: Oid, tree: Oid) -> "Candidates":
        """Return the candidates after a person has edited the frozen test."""
        return replace(self, start=Start(base=base, tree=tree))

    def to_judge_again(self, state: State, refused_trees: tuple[Oid, ...]) -> "Candidates":
        """Return the candidates after a ruling is corrected. Even refused work is judged again."""
        if self.latest is None:
            return self
        is_stopped = state in (State.REGISTERED, State.BASELINED, State.FAILED)
        was_judged = not is_stopped or self.latest.work.tree in refused_trees
        latest = replace(self.latest, evidence=Evidence(), refusal=None, was_verified=False)
        unjudged = replace(self, latest=latest)
        if was_judged and self.carried is None:
            return unjudged._carrying_latest()
        return unjudged

    @property
    def _current(self) -> Candidate:
        """The latest work, in a state that can't be reached without any."""
        assert self.latest
        return self.latest

    def _new(self, work: ev.Work, maker: Maker = Maker.BUILDER) -> Candidate:
        return Candidate(work=work, base=self.start.base if self.start else None, maker=maker)

    def _built(self, work: ev.Work, definition: Definition) -> Candidate:
        if self.carried is None:
            maker = Maker.TEST_WRITER if definition.is_reproducing else Maker.BUILDER
            return self._new(work, maker)
        was_verified = self.latest is not None and self.latest.was_verified
        taken = self._new(work, self.carried.maker)
        return replace(taken, was_verified=was_verified, is_kept=self.carried.is_kept)

    def _with_evidence(self, event: ev.Event) -> "Candidates":
        assert self.start
        start, sandbox = self.start, self.sandbox
        latest = replace(self._current, evidence=self._current.evidence.after(event))
        if isinstance(event, ev.Gate):
            start = replace(start, baseline=event.baseline or start.baseline)
            sandbox = event.sandbox
        if isinstance(event, ev.Verify):
            latest = replace(latest, was_verified=True)
            sandbox = event.sandbox
        if isinstance(event, ev.Drafted):
            latest = replace(latest, was_drafted=True)
        return replace(self, start=start, sandbox=sandbox, latest=latest)

    def _refused(self, reason: Reason, state: State) -> "Candidates":
        if state is State.REGISTERED:  # The base is at fault, so the work is kept for a retry.
            return self
        if state is State.BASELINED:  # The build failed, and the latest work is from before it.
            return replace(self, carried=None)
        refused = replace(self._current, evidence=Evidence(), refusal=reason)
        return replace(self, latest=refused, carried=None)

    def _rebased(self, event: ev.Rebase) -> "Candidates":
        assert self.start
        evidence = self._current.evidence.rebased_from(self.start.base)
        return replace(
            self,
            start=replace(self.start, base=event.base, tree=event.work.start),
            latest=replace(self._current, work=event.work, base=event.base, evidence=evidence),
        )

    def _with_frozen_test(self, event: ev.Reproduce) -> "Candidates":
        assert self.start
        start = replace(self.start, tree=event.start, baseline=event.result)
        return replace(self, start=start, latest=None, carried=None)._taking_from_shelf()

    def _taking_from_shelf(self) -> "Candidates":
        """Have the next build step try the first shelved fix, unless it already has work."""
        if self.carried or not self.shelved:
            return self
        carried = Carried(work=self.shelved[0], is_counted=False, is_kept=True)
        return replace(self, carried=carried, shelved=self.shelved[1:])

    def _retried(self, event: ev.Retry, definition: Definition) -> "Candidates":
        retried = self._unchecked()._with_carried_counted(False)
        if event.new_test and definition.reproduction:
            retried = self._without_frozen_test()
        elif event.drops_test and self.start:
            retried = replace(retried, start=replace(self.start, baseline=None))
        if event.fixes:
            return replace(retried, carried=None, shelved=event.fixes)
        return retried

    def _without_frozen_test(self) -> "Candidates":
        """Discard the frozen test. It becomes the latest work, so the next attempt is shown it."""
        assert self.start
        test = self._new(ev.Work(self.start.base, self.start.tree), Maker.TEST_WRITER)
        start = replace(self.start, baseline=None)
        return replace(self._set_aside(), start=start, latest=test, carried=None)

    def _revised(self, revision: ev.Revision) -> "Candidates":
        maker = self.latest.maker if self.latest else Maker.BUILDER
        if revision.is_other:
            maker = Maker.SECOND_AGENT
        if revision.is_edited:
            maker = Maker.OWNER
        latest = Candidate(work=revision.work, maker=maker)
        if revision.note:
            return replace(self._restarted(), latest=latest)
        # There is nothing to build, so the owner's version is checked as it is.
        return replace(
            self._restarted(),
            latest=replace(latest, was_verified=not (revision.is_edited or revision.is_other)),
            carried=Carried(work=revision.work, maker=maker, is_counted=False),
        )

    def _redefined(self, old: ev.Registration, new: ev.Registration) -> "Candidates":
        """Start again from the base. Only submitted work is kept, to be checked again."""
        carried = None
        existing = self.carried or self.latest
        if existing and old.builder == new.builder == "submit":
            carried = Carried(work=existing.work, maker=existing.maker, is_counted=False)
        return replace(self._restarted(), start=None, carried=carried, opinion=None)

    def _restarted(self) -> "Candidates":
        return replace(self._set_aside(), carried=None, shelved=(), is_consulting=False)

    def _unchecked(self) -> "Candidates":
        """Drop the latest work's evidence. A verdict holds for one tree on one base only."""
        if self.latest is None:
            return self
        return replace(self, latest=replace(self.latest, evidence=Evidence()))

    def _set_aside(self) -> "Candidates":
        """Add the latest work to the earlier work, because new work is about to replace it."""
        by_tree = {each.work.tree: each for each in self.earlier}
        latest = self.latest
        if latest:
            same = by_tree.pop(latest.work.tree, latest)
            was_drafted = latest.was_drafted or same.was_drafted
            by_tree[latest.work.tree] = replace(
                latest, evidence=Evidence(), was_drafted=was_drafted
            )
            latest = replace(latest, evidence=Evidence(), was_verified=False)
        if self.submitted:
            submitted = Candidate(work=self.submitted, maker=Maker.SUBMITTER)
            by_tree.setdefault(self.submitted.tree, submitted)
        return replace(self, latest=latest, earlier=tuple(by_tree.values()))

    def _carrying_latest(self) -> "Candidates":
        """Have the next build step take the latest work, instead of building."""
        return replace(self, carried=Carried(work=self._current.work, maker=self._current.maker))

    def _with_carried_counted(self, is_counted: bool) -> "Candidates":
        if self.carried is None:
            return self
        return replace(self, carried=replace(self.carried, is_counted=is_counted))
