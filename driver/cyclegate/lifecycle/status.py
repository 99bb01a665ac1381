"""The status of one cycle, in parts. ``fold`` computes it from the cycle's events."""

from cyclegate.errors import Refused
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.attempts import Attempts
from cyclegate.lifecycle.candidates import Candidate, Candidates
from cyclegate.lifecycle.decision import Decision
from cyclegate.lifecycle.definition import Definition
from cyclegate.lifecycle.evidence import Evidence
from cyclegate.lifecycle.landing import Landing
from cyclegate.lifecycle.rounds import Rounds
from cyclegate.lifecycle.spending import Spend
from cyclegate.lifecycle.states import FINISHED, State
from cyclegate.lifecycle.values import Value, replace
from cyclegate.trust.changes import Oid
from cyclegate.trust.reasons import Reason
from cyclegate.trust.verdicts import Result


class WrongState(Refused):
    code = "wrong-state"


class Status(Value, frozen=True, kw_only=True):
    """Everything that the log says about one cycle."""

    id: str
    state: State
    opened: int
    """The sequence number of the cycle's first event."""
    seq: int = 0
    at: str = ""
    """``seq`` and ``at`` are the sequence number and the time of its latest event."""
    log_commits: tuple[Oid, ...] = ()
    """The commits that hold its events, so that reading them needs no search of the log."""

    definition: Definition
    candidates: Candidates = Candidates()
    decision: Decision = Decision()
    landing: Landing = Landing()

    attempts: Attempts = Attempts()
    rounds: Rounds = Rounds()
    spending: tuple[Spend, ...] = ()
    wait: ev.Wait | None = None
    """The cycle's latest event, if that says that it has to wait."""

    # Short names for what nearly every reader needs

    @property
    def registration(self) -> ev.Registration:
        return self.definition.registration

    @property
    def branch(self) -> str:
        return self.registration.branch

    @property
    def base(self) -> Oid | None:
        start = self.candidates.start
        return start.base if start else None

    @property
    def baseline(self) -> Result | None:
        start = self.candidates.start
        return start.baseline if start else None

    @property
    def latest(self) -> Candidate | None:
        return self.candidates.latest

    @property
    def evidence(self) -> Evidence:
        return self.latest.evidence if self.latest else Evidence()

    @property
    def draft(self) -> ev.Draft | None:
        return self.evidence.draft

    @property
    def approval(self) -> ev.Approval | None:
        return self.decision.approval

    # Why it has stopped

    @property
    def refusal(self) -> Reason | None:
        refused = self.attempts.refused
        return refused.reason if refused else None

    @property
    def delay(self) -> Reason | None:
        """Why the cycle is waiting, unless it waits for other cycles or for the owner."""
        return self.wait.reason if self.wait else None

    @property
    def reason(self) -> Reason | None:
        return self.delay or self.refusal

    @property
    def held(self) -> Reason | None:
        """The check that failed. The base may be the cause, so the work isn't refused yet."""
        return self.wait.held if self.wait else None

    @property
    def waiting_for(self) -> tuple[str, ...]:
        return self.wait.waiting_for if self.wait else ()

    @property
    def failing_output(self) -> Oid | None:
        """The blob with the end of the output that explains why work is held or was refused."""
        if self.wait and self.wait.held:
            return self.wait.output
        return self.attempts.refused.output if self.attempts.refused else None

    # Questions that need more than one part

    @property
    def lands_on(self) -> str:
        if self.approval and self.approval.branch:
            return self.approval.branch
        return self.branch

    @property
    def pull_branch(self) -> str:
        """The branch that it lands on if the policy has ``[forge]``."""
        return f"cycle/{self.id}"

    @property
    def awaits_merge(self) -> bool:
        """Whether it has landed on ``pull_branch``, and isn't known to be merged."""
        pull = self.landing.pull
        is_merged = pull is not None and pull.was_merged
        return self.state is State.LANDED and self.lands_on == self.pull_branch and not is_merged

    @property
    def published_pull(self) -> ev.Pull | None:
        """The open pull request, if it holds the current draft or the approved commit."""
        pull = self.landing.pull
        commit = self.landing.commit or (self.draft and self.draft.commit)
        return pull if pull and (pull.state, pull.commit) == ("open", commit) else None

    @property
    def waits_for_step(self) -> bool:
        """Whether its latest event says that it waits for the cycle that it is stacked on."""
        return self.waiting_for == (self.registration.on,)

    @property
    def has_standing_draft(self) -> bool:
        """Whether it has a draft, landed or not, that nobody has turned down or sent back."""
        pull = self.landing.pull
        if pull and pull.state in ("closed", "reverted") and pull.commit == self.landing.commit:
            return False
        return self.state in (State.DRAFTED, State.APPROVED, State.LANDED)

    @property
    def standing(self) -> str:
        """Its state, for a message. A person shouldn't read "landed" before there is a merge."""
        return "approved for a pull request" if self.awaits_merge else str(self.state)

    def as_published(self, approval: ev.Approval) -> "Status":
        """Return the status once the commit in its pull request is accepted with this approval.

        Whatever was built since that commit was published is dropped.
        """
        published, pull = self.landing.published, self.landing.pull
        assert published and pull
        decision = Decision(
            approval=approval,
            last_digest=approval.digest,
            last_draft=published.version,
            answers=self.decision.answers,
            edits=published.version.edits,
            findings=self.decision.findings,
            rulings=self.decision.rulings,
        )
        landing = replace(
            self.landing,
            intended=pull.commit,
            commit=pull.commit,
            published=replace(published, approval=approval),
            adopted=None,
        )
        return replace(
            self,
            state=State.LANDED,
            definition=published.version.definition,
            candidates=published.candidates,
            decision=decision,
            landing=landing,
            attempts=replace(self.attempts, refused=None),
        )

    @property
    def is_landing(self) -> bool:
        """Whether a landing may have begun to write, and so has to be finished before any other."""
        return self.state is State.APPROVED and self.landing.intended is not None

    @property
    def round(self) -> int:
        """The number of the round that is under way or next, or 0 if there is none."""
        if self.registration.rounds and not self.rounds.ending:
            return len(self.rounds.finished) + 1
        return 0

    @property
    def runs_so_far(self) -> int:
        """What ``$CYCLEGATE_ATTEMPT`` counts. For a report, tests and fixes are counted apart."""
        if self.definition.is_reproducing:
            return self.attempts.test_runs
        if self.registration.reproduces:
            return self.attempts.fix_runs
        return self.attempts.used

    @property
    def takes_work(self) -> bool:
        """Whether the cycle is at a point where work may be submitted."""
        return self.state in (State.REGISTERED, State.BASELINED) or self.held is not None

    @property
    def objects(self) -> set[Oid]:
        """The git objects that ``git gc`` must keep for this cycle."""
        kept = self.needed_objects
        if self.state not in (State.LANDED, State.UNCHANGED):
            if self.latest:
                kept.add(self.latest.work.tree)
            if self.candidates.submitted:
                kept.add(self.candidates.submitted.tree)
        if published := self.landing.published:
            kept.update(published.version.objects)
        if self.state in FINISHED and not self.awaits_merge:
            return kept
        if self.state not in FINISHED:
            kept.update(self.decision.findings)
            if self.latest:
                kept.add(self.latest.work.start)
        earlier = [each.work for each in self.candidates.earlier]
        earlier += [each.work for each in self.definition.discarded]
        for work in earlier:
            kept.update((work.start, work.tree))
        for version in (self.decision.last_draft, self.decision.previous_draft):
            if version:
                kept.update(version.objects)
        if (opinion := self.candidates.opinion) and opinion.work:
            kept.update((opinion.work.start, opinion.work.tree))
        if submitted := self.candidates.submitted:
            kept.add(submitted.start)
        if (run := self.evidence.second_run) and run.in_line:
            kept.add(run.in_line.tree)
        if self.failing_output:
            kept.add(self.failing_output)
        if self.latest and self.latest.work.output:
            kept.add(self.latest.work.output)
        return kept

    @property
    def needed_objects(self) -> set[Oid]:
        """The git objects without which the cycle can't go on."""
        candidates, evidence = self.candidates, self.evidence
        needed = [self.draft.commit if self.draft else None]
        if self.state in FINISHED:
            return set(filter(None, needed))
        # Between builds, the latest work is only shown to the builder, which can do without it.
        is_between_builds = self.state in (State.REGISTERED, State.BASELINED, State.FAILED)
        works = [each.work for each in (candidates.carried, self.decision.revision) if each]
        if self.latest and not is_between_builds:
            works.append(self.latest.work)
        works += filter(None, [*candidates.shelved, self.rounds.kept, *self.decision.edits])
        for work in works:
            needed += [work.start, work.tree]
        if candidates.start:
            needed += [candidates.start.base, candidates.start.tree]
        needed += self.definition.objects
        needed += [evidence.recorded, evidence.staged, self.landing.intended]
        return set(filter(None, needed))
