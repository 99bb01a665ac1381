"""Carries the log, the drafts and the requests between clones, through ``forge.log_remote``."""

from collections.abc import Sequence

from cyclegate.engine import signatures, writer
from cyclegate.engine.project import Project
from cyclegate.errors import Refused, SetupError
from cyclegate.forge import remotes
from cyclegate.forge.report import Report
from cyclegate.git import parcels, refs, trees
from cyclegate.lifecycle import log
from cyclegate.lifecycle.ledger import Ledger
from cyclegate.review import intake
from cyclegate.review.outbox import OUTBOX
from cyclegate.text import counted
from cyclegate.trust import requests
from cyclegate.trust.changes import Oid
from cyclegate.trust.requests import Endorsement, Signed


class Exchange:
    """One sync's dealings with the remote that holds the log."""

    def __init__(self, project: Project, remote: str, report: Report) -> None:
        self._project, self._remote, self._report = project, remote, report
        self._shared = writer.shared_refs(project)
        self._settled: list[intake.Outcome] = []

    def receive(self) -> None:
        """Fetch. The writer then takes the requests, unless another clone has written on."""
        project, report = self._project, self._report
        logs = f"+refs/heads/{log.BRANCH}*:refs/remotes/{self._remote}/{log.BRANCH}*"
        remotes.fetch(project.repo, self._remote, logs, f"+{self._shared}*:{self._shared}*")
        ours, theirs = project.repo.tip(project.log.branch), project.log.fetched_tip()
        if ours is None:
            return
        writer.note_own(project, ours)
        if fork := writer.fork_warning(project):
            raise Refused(fork, code="forked-log")
        if theirs and not project.repo.is_ancestor(theirs, ours):
            self._step_down(ours, theirs)
            return
        for outcome in intake.receive(project):
            self._settled += [outcome] if outcome.is_settled else []
            said = report.warnings if outcome.is_ignored else report.done
            said += filter(None, [outcome.message])

    def _step_down(self, ours: Oid, theirs: Oid) -> None:
        project, ledger = self._project, Ledger()
        for logged in log.events(project.git, theirs):  # A damaged log mustn't replace ours.
            log.fold(ledger, logged)
        with project.log.exclusive():
            is_busy = any(map(project.is_driven, project.log.read().open))
            if is_busy or project.log.tip() != ours:
                raise Refused("Another clone has written to the log. Sync again after this run.")
            deletion = refs.Move(f"refs/heads/{project.log.branch}", None)
            refs.move(project.repo, [deletion], why="cyclegate: sync")
        self._report.done.append(
            "Another clone has written to the log, so this one only follows it until it runs."
        )

    def send(self) -> None:
        """Push this clone's requests, and the log and the drafts if it is the writer."""
        project = self._project
        for name, parcel in parcels.under(project.git, OUTBOX).items():
            self._push([refs.Move(f"{self._shared}requests/{name}", parcel)])
            if trees.commit_at(project.git, f"{OUTBOX}{name}") == parcel:
                self._move(refs.Move(f"{OUTBOX}{name}", None))
            self._report.done.append(f"{name.partition('/')[0]}: sent your decision.")
        if project.repo.tip(project.log.branch):
            self._send_log()

    def _send_log(self) -> None:
        project, ledger = self._project, self._project.log.read()
        theirs, drafts = project.log.fetched_tip(), f"{self._shared}drafts"
        assert ledger.tip
        if theirs and not project.repo.is_ancestor(theirs, ledger.tip):
            return  # `receive` has said why.
        old = trees.commit_at(project.git, drafts)
        signed = self._endorse(ledger)
        if signed or not old or theirs != ledger.tip:
            objects = {oid for status in ledger.everything() for oid in status.objects}
            objects.update(filter(None, [project.policy_commit]))  # For an audit to read.
            kept = parcels.read(project.git, old) if old else None
            parcel = parcels.write(project.git, objects, signed or kept)
            branch = refs.Move(f"refs/heads/{project.log.branch}", ledger.tip)
            self._push([branch, refs.Move(drafts, parcel)])
            sent = f"the log and the work of {counted(len(ledger.open), 'open cycle')}"
            self._report.done.append(f"Pushed {sent} to {self._remote}.")
        # A request is only deleted once the log that answers it is there.
        if names := [f"{self._shared}requests/{each.name}" for each in self._settled]:
            self._push([refs.Move(name, None) for name in names])

    def _endorse(self, ledger: Ledger) -> Signed | None:
        """Sign for the cycles that this clone would run itself, if it has a key and that is new."""
        project, keys = self._project, writer.trusted_keys(self._project)
        if not (ledger.tip and keys and signatures.own_key(project.repo, keys)):
            return None
        earlier, foreign = writer.endorsement(project), writer.provenance(project).foreign
        accepted = [status for status in ledger.unfinished() if not status.objections]
        own = [status for status in accepted if status.id not in foreign]
        defined = own + [each for each in accepted if writer.has_endorsed_definition(each, earlier)]
        endorsement = Endorsement(
            position=ledger.tip,
            cycles=tuple(status.id for status in own),
            definitions=tuple(sorted(set(map(writer.definition_of, defined)))),
        )
        if endorsement == earlier:
            return None
        try:
            return signatures.sign_text(project.repo, keys, requests.text_of(endorsement))
        except (signatures.Unsigned, SetupError) as error:
            self._report.warnings.append(f"No other clone will run the new cycles. {error}")
            return None

    def _push(self, moves: Sequence[refs.Move]) -> None:
        """Move remote refs together, if each is still as it was fetched, and then their copies."""
        project = self._project
        copies = [
            each.ref.replace("refs/heads/", f"refs/remotes/{self._remote}/") for each in moves
        ]
        leased = [
            each._replace(old=trees.commit_at(project.git, copy))
            for each, copy in zip(moves, copies, strict=True)
        ]
        remotes.push_together(project.repo, self._remote, leased)
        self._move(*(refs.Move(copy, each.new) for each, copy in zip(moves, copies, strict=True)))

    def _move(self, *moves: refs.Move) -> None:
        with self._project.log.exclusive():
            refs.move(self._project.repo, moves, why="cyclegate: sync")
