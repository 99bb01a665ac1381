"""The audit. It believes nothing but git's objects, and writes nothing to the repository.

1. Each log is an unbroken chain of legal steps, and its copies agree (``logs``).
2. Each commit with our trailers is one that a log landed, or a copy of one (``commits``).
3. Its approval is signed, where the policy before it listed keys (``approvals``), and the signed
   digest is that of its content (``content``).
4. Each landing in a log is still on its branch (``branches``).
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from cyclegate.audit import approvals, commits, logs
from cyclegate.audit.logs import AuditError, Fault, MatchedCommit, Note, Remark
from cyclegate.audit.report import Report
from cyclegate.config.ssh_keys import Key
from cyclegate.engine.project import Project
from cyclegate.errors import Refused
from cyclegate.git import history
from cyclegate.git.command import Git
from cyclegate.trust.changes import Oid
from cyclegate.trust.trailers import CYCLE_TRAILER, LOG_TRAILER

_FETCH = "git fetch origin '+refs/heads/*:refs/remotes/origin/*'"
_SHALLOW = (
    "This clone is shallow, and an audit needs the whole history. "
    f"Run `{_FETCH.replace('fetch', 'fetch --unshallow')}`."
)


def audit(project: Project, require: str | None = None) -> Report:
    with history.scratch(project.repo) as git:
        return _Audit(project, git).run(require)


class _Audit:
    def __init__(self, project: Project, git: Git) -> None:
        self.project = project
        self.repo = project.repo
        self.git = git
        self.branches = history.branches(self.repo)
        self.is_shallow = history.is_shallow(git)
        self.books: list[logs.VerifiedLog] = []
        self.carriers: dict[Oid, list[MatchedCommit]] = defaultdict(list)
        """By the commit that the log names."""
        self.signers: dict[tuple[Oid, str], Key] = {}
        self.remarks: list[Remark] = []

    def run(self, require: str | None) -> Report:
        self._read_logs()
        span = None if require is None else commits.read(self.git, require)
        if not self.remarks:  # Nothing can be held against a log that is itself in doubt.
            self._check_history(span)
        remarks = self._if_shallow() if self.is_shallow else self.remarks
        required = len(span.commits) if span else None
        return Report(self.books, dict(self.carriers), self.signers, remarks, required)

    def _read_logs(self) -> None:
        found = logs.find(self.branches)
        if not found and self.is_shallow:
            raise Refused(_SHALLOW, code=Fault.SHALLOW_CLONE)
        if not found:
            raise Refused(
                "There is no log to audit: this repository has no branch cyclegate/log. "
                f"Push it from where the driver runs, and run `{_FETCH}` here.",
                code="no-log",
            )
        for tips in found:
            with self._noting():
                self.books.append(logs.read(self.repo, logs.longest(self.repo, tips)))
                self.remarks += logs.compare(self.books[-1], tips)

    def _check_history(self, span: commits.Range | None) -> None:
        tips = self._tips(span)
        if tips:
            self._check_commits(tips)
            self._find_untrailed(tips)
        self._check_approvals(span)
        accounted = {remark.commit for remark in self.remarks}
        self._note_carriers()
        explained = {remark.cycle for remark in self.remarks if remark.code is Fault.ALTERED_COMMIT}
        for book in self.books:
            losses = commits.losses(self.git, book, self.branches, self.carriers)
            self.remarks += (each for each in losses if each.cycle not in explained)
        if span:
            self._require(span, set(filter(None, accounted)))

    def _tips(self, span: commits.Range | None) -> list[Oid]:
        targets = {status.branch for book in self.books for status in book.ledger.everything()}
        tips = [tip.commit for name in sorted(targets) for tip in self.branches.get(name, ())]
        head = self.repo.head()
        return list(dict.fromkeys(filter(None, [*tips, head, *(span.tips if span else ())])))

    def _check_commits(self, tips: list[Oid]) -> None:
        landings = {each.commit: each for book in self.books for each in book.landings.values()}
        trailed = ("-i", f"--grep={CYCLE_TRAILER}", f"--grep={LOG_TRAILER}")
        for commit in history.commits(self.git, *trailed, *tips):
            with self._noting():
                if landing := landings.get(commit.oid):
                    found = [commits.original(commit, landing)]
                else:
                    found = commits.copies(self.git, commit, self.books)
                for carrier in found:
                    self.carriers[carrier.landing.commit].append(carrier)

    def _find_untrailed(self, tips: list[Oid]) -> None:
        faulted = {remark.commit for remark in self.remarks}
        for landing in (each for book in self.books for each in book.landings.values()):
            if landing.commit not in self.carriers:
                for carrier in commits.untrailed(self.git, landing, tips):
                    if carrier.commit.oid not in faulted:
                        self.carriers[landing.commit].append(carrier)

    def _check_approvals(self, span: commits.Range | None) -> None:
        carriers = [each for found in self.carriers.values() for each in found]
        before = approvals.policies(self.git, [each.commit.parents[0] for each in carriers])
        # A range must also satisfy the policy that it joins, or an old base would dodge its keys.
        joined = list(approvals.policies(self.git, span.excluded)) if span else []
        required = {commit.oid for commit in span.commits} if span else set()
        for carrier, policy in zip(carriers, before, strict=True):
            with self._noting():
                self._check_signature(carrier, policy, *joined * (carrier.commit.oid in required))

    def _check_signature(self, carrier: MatchedCommit, *policies: Oid | None) -> None:
        keys = [approvals.signer(self.git, carrier, each) for each in dict.fromkeys(policies)]
        if (key := next(filter(None, keys), None)) is None:
            return
        commit, cycle_id = carrier.commit.oid, carrier.landing.cycle
        if approvals.covers(self.project, self.git, carrier):
            self.signers[commit, cycle_id] = key
        else:
            message = (
                f"{cycle_id} is signed, but its digest can't be recomputed from {commit[:12]}, "
                "so only the log links the signature to this commit."
            )
            self.remarks.append(Remark(Note.UNPROVEN, message, commit, cycle_id))

    def _note_carriers(self) -> None:
        earlier: dict[str, list[MatchedCommit]] = defaultdict(list)
        for carrier in (each for found in self.carriers.values() for each in found):
            twins = earlier[carrier.landing.approval.digest]
            if note := self._note(carrier, twins):
                self.remarks.append(Remark(*note, carrier.commit.oid, carrier.landing.cycle))
            twins.append(carrier)

    def _note(
        self, carrier: MatchedCommit, earlier: list[MatchedCommit]
    ) -> tuple[Note, str] | None:
        commit, landing = carrier.commit, carrier.landing
        start = f"{commit.oid[:12]} contains {landing.cycle}"
        if any(self.repo.is_ancestor(each.commit.oid, commit.oid) for each in earlier):
            return Note.REAPPLIED, f"{start}, which was approved once but applied twice."
        if not carrier.is_original:
            tree = "the same" if commit.tree == landing.draft.tree else "another"
            return Note.SAME_CHANGE, f"{start}, squashed or rebased: same change, {tree} tree."
        if landing.cycle not in landing.book.ledger.finished:
            return Note.INTERRUPTED, f"{start}. The next `cyclegate run` will log its landing."
        return None

    def _require(self, span: commits.Range, faulted: set[Oid]) -> None:
        """What is wrong outside the range is told, and fails nothing."""
        inside = {commit.oid for commit in span.commits}
        carried = {each.commit.oid for found in self.carriers.values() for each in found}
        doubts = (Note.REAPPLIED, Note.UNPROVEN)
        carried -= {each.commit for each in self.remarks if each.code in doubts}
        self.remarks = [
            replace(each, code=Note.OUT_OF_RANGE, message=f"Outside the range: {each.message}")
            if isinstance(each.code, Fault) and each.commit not in inside
            else each
            for each in self.remarks
        ]
        self.remarks += commits.strays(self.git, span, carried | faulted)

    def _if_shallow(self) -> list[Remark]:
        """A cut through history looks like tampering, and could hide some."""
        if any(each.code not in (Note.SAME_CHANGE, Note.INTERRUPTED) for each in self.remarks):
            return [Remark(Fault.SHALLOW_CLONE, _SHALLOW)]
        message = "This clone is shallow: every landing was checked, but older commits weren't."
        return [Remark(Note.UNCHECKED, message), *self.remarks]

    @contextmanager
    def _noting(self) -> Iterator[None]:
        try:
            yield
        except AuditError as wrong:
            self.remarks.append(wrong.remark)
