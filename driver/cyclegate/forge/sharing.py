"""Shares the log, the drafts and the requests between clones, through ``forge.log_remote``."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from cyclegate.engine import provenance, signatures, writer
from cyclegate.engine.project import Project
from cyclegate.errors import Refused, SetupError
from cyclegate.forge import remotes
from cyclegate.forge.shareable import shareable_objects
from cyclegate.git import parcels, refs, trees
from cyclegate.lifecycle import log
from cyclegate.lifecycle.ledger import Ledger
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.values import replace
from cyclegate.review import intake
from cyclegate.review.outbox import OUTBOX
from cyclegate.text import counted
from cyclegate.trust import requests
from cyclegate.trust.changes import Oid
from cyclegate.trust.requests import Endorsement, Signed


@dataclass
class SharedLog:
    """Receives from, and sends to, the remote that holds the log, during one sync."""

    project: Project
    remote: str
    say: Callable[[str], None]
    warn: Callable[[str], None]
    _answered: list[str] = field(default_factory=list, init=False)
    """The names of the requests that can be deleted once the log is pushed."""

    def receive(self) -> None:
        """Fetch the log. If this clone is still its writer, apply the other clones' requests."""
        project, shared = self.project, writer.shared_refs(self.project)
        logs = f"+refs/heads/{log.BRANCH}*:refs/remotes/{self.remote}/{log.BRANCH}*"
        remotes.fetch(project.repo, self.remote, logs, f"+{shared}*:{shared}*")
        ours, theirs = project.repo.tip(project.log.branch), project.log.fetched_tip()
        if ours is None:
            return
        provenance.note_own(project, ours)
        if fork := writer.fork_warning(project):
            raise Refused(fork, code="forked-log")
        if theirs and not project.repo.is_ancestor(theirs, ours):
            self._stop_writing(ours, theirs)
            return
        for outcome in intake.receive(project):
            if outcome.is_settled:
                self._answered.append(outcome.name)
            if outcome.message:
                (self.warn if outcome.is_ignored else self.say)(outcome.message)

    def _stop_writing(self, ours: Oid, theirs: Oid) -> None:
        """Delete the local log branch, so that this clone reads the fetched log instead."""
        project, ledger = self.project, Ledger()
        for logged in log.events(project.git, theirs):  # A damaged log mustn't replace ours.
            log.fold(ledger, logged)
        with project.log.exclusive():
            if project.driven() or project.log.tip() != ours:
                raise Refused("Another clone has written to the log. Sync again after this run.")
            deletion = refs.Move(f"refs/heads/{project.log.branch}", None)
            refs.move(project.repo, [deletion], why="cyclegate: sync")
        self.say(
            "Another clone has written to the log, and is its writer until you run or register."
        )

    def send(self) -> None:
        """Push this clone's requests, and the log and the drafts if it is the writer."""
        project, shared = self.project, writer.shared_refs(self.project)
        for name, parcel in parcels.under(project.git, OUTBOX).items():
            self._push([refs.Move(f"{shared}requests/{name}", parcel)])
            if trees.commit_at(project.git, f"{OUTBOX}{name}") == parcel:
                self._move(refs.Move(f"{OUTBOX}{name}", None))
            self.say(f"{name.partition('/')[0]}: sent your decision.")
        if project.repo.tip(project.log.branch):
            self._send_log(shared)

    def _send_log(self, shared: str) -> None:
        project, ledger = self.project, self.project.log.read()
        theirs, drafts = project.log.fetched_tip(), f"{shared}drafts"
        assert ledger.tip
        if theirs and not project.repo.is_ancestor(theirs, ledger.tip):
            return  # `receive` has reported that another clone is ahead.
        old = trees.commit_at(project.git, drafts)
        shareable = {each.id: shareable_objects(project, each) for each in ledger.everything()}
        signed = self._endorse(ledger, shareable)
        if signed or not old or theirs != ledger.tip:
            objects = set[Oid]().union(*shareable.values())
            objects.update(filter(None, [project.policy_commit]))  # For an audit to read.
            kept = parcels.read(project.git, old) if old else None
            parcel = parcels.write(project.git, objects, signed or kept)
            branch = refs.Move(f"refs/heads/{project.log.branch}", ledger.tip)
            self._push([refs.Move(drafts, parcel), branch])  # The log needs the drafts.
            sent = f"the log, with {counted(len(ledger.open), 'open cycle')},"
            self.say(f"Pushed {sent} to {self.remote}.")
        # A request is only deleted once the log that answers it is there.
        if names := [f"{shared}requests/{name}" for name in self._answered]:
            self._push([refs.Move(name, None) for name in names])

    def _endorse(self, ledger: Ledger, shareable: Mapping[str, set[Oid]]) -> Signed | None:
        """Sign the list of cycles that this clone trusts, if it has changed and there is a key."""
        project, keys = self.project, writer.trusted_keys(self.project)
        if not (ledger.tip and keys and signatures.own_key(project.repo, keys)):
            return None
        earlier, foreign = writer.endorsement(project), provenance.read(project).foreign
        accepted = [status for status in ledger.unfinished() if not status.definition.objections]
        own = [status for status in accepted if status.id not in foreign]
        defined = own + [each for each in accepted if writer.has_endorsed_definition(each, earlier)]
        # Another clone can't continue from work that stays here, so it starts those cycles afresh.
        whole = [
            status
            for status in own
            if status.state is State.REJECTED or status.needed_objects <= shareable[status.id]
        ]
        endorsement = Endorsement(
            position=ledger.tip,
            cycles=tuple(status.id for status in whole),
            definitions=tuple(sorted(set(map(writer.definition_of, defined)))),
        )
        if endorsement == earlier:
            return None
        try:
            return signatures.sign_text(project.repo, keys, requests.text_of(endorsement))
        except (signatures.Unsigned, SetupError) as error:
            self.warn(f"No other clone will run the new cycles. {error}")
            return None

    def _push(self, moves: Sequence[refs.Move]) -> None:
        """Move remote refs that are still as they were fetched, and update the local copies."""
        project = self.project
        copies = [each.ref.replace("refs/heads/", f"refs/remotes/{self.remote}/") for each in moves]
        leased = [
            replace(each, old=trees.commit_at(project.git, copy))
            for each, copy in zip(moves, copies, strict=True)
        ]
        try:
            commits = [each.new for each in moves if each.new]
            remotes.upload_lfs_content(project.repo, self.remote, commits)
        except SetupError as error:  # The log matters more, and its remote may have no LFS server.
            self.warn(f"Other clones may lack a draft's Git LFS content. {error}")
        remotes.push(project.repo, self.remote, leased)
        self._move(*(refs.Move(copy, each.new) for each, copy in zip(moves, copies, strict=True)))

    def _move(self, *moves: refs.Move) -> None:
        with self.project.log.exclusive():
            refs.move(self.project.repo, moves, why="cyclegate: sync")
