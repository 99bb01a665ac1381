"""The audit, which checks four things.

1. Each log is an unbroken chain of legal steps, and its copies agree (``logs``).
2. Each commit with cyclegate's trailers is one that a log landed (``commits``), or a squash or a
   rebase of one (``engine.matching``).
3. If the policy before that commit listed keys, its approval is signed, and the signed digest
   matches its content (``approvals``).
4. Each landing in a log is still on its branch (``commits``), and each pull request was merged as
   it was approved, if at all (``merged``).
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from cyclegate.audit import approvals, commits, logs, merged
from cyclegate.audit.logs import AuditError, Fault, MatchedCommit, Note, Remark
from cyclegate.audit.report import Report
from cyclegate.config.ssh_keys import Key
from cyclegate.engine import matching
from cyclegate.engine.project import Project
from cyclegate.errors import Refused
from cyclegate.git import history
from cyclegate.git.command import Git
from cyclegate.trust.changes import Oid
from cyclegate.trust.trailers import CYCLE_TRAILER, LOG_TRAILER

_ALL_BRANCHES = "origin '+refs/heads/*:refs/remotes/origin/*'"
_SHALLOW = (
    "This clone is shallow, and an audit needs the whole history. "
    f"Run `git fetch --unshallow {_ALL_BRANCHES}`."
)


def audit(project: Project, require: str | None = None) -> Report:
    """Audit the repository. Each commit in the range ``require`` must come from a cycle."""
    with history.scratch(project.repo) as git:
        return _Audit(project, git).run(require)


class _Audit:
    def __init__(self, project: Project, git: Git) -> None:
        self.project = project
        self.repo = project.repo
        self.git = git
        self.branches = history.branches(self.repo)
        self.is_shallow = history.is_shallow(git)
        self.verified_logs: list[logs.VerifiedLog] = []
        self.matches: dict[Oid, list[MatchedCommit]] = defaultdict(list)
        """The commits that contain each landing, keyed by the commit that the log names."""
        self.signers: dict[tuple[Oid, str], Key] = {}
        self.remarks: list[Remark] = []

    def run(self, require: str | None) -> Report:
        self._read_logs()
        span = None if require is None else commits.read_range(self.git, require)
        if not self.remarks:  # Commits can't be checked against a log that is itself in doubt.
            self._check_history(span)
        remarks = self._remarks_for_shallow_clone() if self.is_shallow else self.remarks
        required = len(span.commits) if span else None
        return Report(self.verified_logs, dict(self.matches), self.signers, remarks, required)

    def _read_logs(self) -> None:
        found = logs.find_copies(self.branches)
        if not found and self.is_shallow:
            raise Refused(_SHALLOW, code=Fault.SHALLOW_CLONE)
        if not found:
            raise Refused(
                "There is no log to audit: this repository has no branch cyclegate/log. "
                f"Push it from where the driver runs, and run `git fetch {_ALL_BRANCHES}` here.",
                code="no-log",
            )
        for tips in found:
            with self._recording_faults():
                self.verified_logs.append(
                    logs.verify(self.repo, logs.longest_copy(self.repo, tips))
                )
                self.remarks += logs.compare_copies(self.verified_logs[-1], tips)

    def _check_history(self, span: commits.Range | None) -> None:
        tips = self._tips(span)
        if tips:
            self._check_commits(tips)
            self._find_without_trailers(tips)
        self._check_pull_requests()
        self._check_approvals(span)
        for log in self.verified_logs:
            self.remarks += approvals.check_requests(self.git, log.requested, tips)
        faulted = {each.commit for each in self.remarks if isinstance(each.code, Fault)}
        self._add_notes()
        explained = {remark.cycle for remark in self.remarks if remark.code is Fault.ALTERED_COMMIT}
        for log in self.verified_logs:
            losses = commits.find_lost_landings(self.git, log, self.branches, self.matches)
            self.remarks += (each for each in losses if each.cycle not in explained)
        if span:
            self._require(span, set(filter(None, faulted)))

    def _tips(self, span: commits.Range | None) -> list[Oid]:
        """Return the commits to search from: the target branches, HEAD and the range's ends."""
        targets = {each.branch for log in self.verified_logs for each in log.ledger.everything()}
        tips = [tip.commit for name in sorted(targets) for tip in self.branches.get(name, ())]
        head = self.repo.head()
        return list(dict.fromkeys(filter(None, [*tips, head, *(span.tips if span else ())])))

    def _check_commits(self, tips: list[Oid]) -> None:
        landings = {each.commit: each for each in self._landings()}
        with_trailers = ("-i", f"--grep={CYCLE_TRAILER}", f"--grep={LOG_TRAILER}")
        for commit in history.commits(self.git, *with_trailers, *tips):
            with self._recording_faults():
                if landing := landings.get(commit.oid):
                    found = [commits.check_original(commit, landing)]
                else:
                    found = commits.check_copy(self.git, commit, self.verified_logs)
                for match in found:
                    self.matches[match.landing.commit].append(match)

    def _find_without_trailers(self, tips: list[Oid]) -> None:
        faulted = {remark.commit for remark in self.remarks}
        for landing in self._landings():
            # HEAD may be a pull request's own branch, while its target has a squash of it.
            known = {match.commit.oid for match in self.matches.get(landing.commit, ())}
            if not known or (landing.approval.branch and not self._on_target(landing)):
                for match in commits.find_without_trailers(self.git, landing, tips):
                    if match.commit.oid not in faulted | known:
                        self.matches[landing.commit].append(match)

    def _on_target(self, landing: logs.Landing) -> set[Oid]:
        """Return the commits on a landing's target branch that are exactly its change."""
        copies = {match.commit.oid for match in self.matches.get(landing.commit, ())}
        tips = [tip.commit for tip in self.branches.get(landing.branch, ())]
        return copies - history.outside(self.git, copies, tips)

    def _check_pull_requests(self) -> None:
        accounted = {match.commit.oid for match in self._all_matches()}
        explained = {remark.cycle for remark in self.remarks}
        for log in self.verified_logs:
            unapproved = merged.find_unapproved_merges(log)
            self.remarks += (each for each in unapproved if each.cycle not in explained)
        for landing in self._landings():
            tips = [tip.commit for tip in self.branches.get(landing.branch, ())]
            if not (landing.approval.branch and tips) or landing.cycle in explained:
                continue
            if fault := self._altered_pull_request(landing, tips, accounted):
                self.remarks.append(fault)

    def _altered_pull_request(
        self, landing: logs.Landing, tips: list[Oid], accounted: set[Oid]
    ) -> Remark | None:
        on_target = self._on_target(landing)
        if not on_target:
            heads = [tip.commit for tip in self.branches.get(landing.approval.branch or "", ())]
            return merged.find_altered_squash(self.git, landing, tips, heads, accounted)
        if landing.commit in on_target:
            for tip in dict.fromkeys(tips):
                if fault := merged.find_altered_merge(self.git, landing, tip, accounted):
                    return fault
        return None

    def _check_approvals(self, span: commits.Range | None) -> None:
        matches = self._all_matches()
        before = approvals.policy_blobs(self.git, [each.commit.parents[0] for each in matches])
        # A range must also satisfy the policy that it joins, or an old base would dodge its keys.
        joined = list(approvals.policy_blobs(self.git, span.excluded)) if span else []
        required = {commit.oid for commit in span.commits} if span else set()
        for match, policy in zip(matches, before, strict=True):
            others = self._separate_policy(match)
            if match.commit.oid in required:
                others = [*joined, *others]
            with self._recording_faults():
                self._check_signature(match, policy, *others)

    def _separate_policy(self, match: MatchedCommit) -> list[Oid | None]:
        """Return the policy on its own branch, if any. Its keys apply as well as the target's."""
        landing = match.landing
        if landing.policy and approvals.lacks_policy(self.git, landing):
            message = (
                f"{landing.cycle} was judged by the policy at {landing.policy[:12]}, which isn't "
                "in this clone. Fetch its branch to check the approval against its keys."
            )
            self.remarks.append(Remark(Note.UNCHECKED, message, cycle=landing.cycle))
        return list(approvals.policy_blobs(self.git, [landing.policy])) if landing.policy else []

    def _check_signature(self, match: MatchedCommit, *policies: Oid | None) -> None:
        keys = [approvals.find_signer(self.git, match, each) for each in dict.fromkeys(policies)]
        if (key := next(filter(None, keys), None)) is None:
            return
        commit, cycle_id = match.commit.oid, match.landing.cycle
        if approvals.is_signed_change(self.project, self.git, match):
            self.signers[commit, cycle_id] = key
        else:
            message = (
                f"{cycle_id} is signed, but its digest can't be recomputed from {commit[:12]}, "
                "so only the log links the signature to this commit."
            )
            self.remarks.append(Remark(Note.UNPROVEN, message, commit, cycle_id))

    def _add_notes(self) -> None:
        earlier: dict[tuple[str, str | None], list[MatchedCommit]] = defaultdict(list)
        for match in self._all_matches():
            landing = match.landing
            # The same change may rightly land again, if it was approved again after a revert.
            is_retry = len(landing.log.by_cycle[landing.cycle]) > 1
            same_digest = earlier[landing.approval.digest, landing.commit if is_retry else None]
            if note := self._note(match, same_digest):
                self.remarks.append(Remark(*note, match.commit.oid, landing.cycle))
            same_digest.append(match)
        for landing in self._landings():
            if how := landing.approval.forge:
                message = (
                    f"{landing.cycle} was approved by {landing.approval.name}'s {how} of "
                    f"{landing.commit[:12]}. That rests on the forge's word, and has no signature."
                )
                self.remarks.append(
                    Remark(Note.FORGE_APPROVED, message, landing.commit, landing.cycle)
                )

    def _note(self, match: MatchedCommit, earlier: list[MatchedCommit]) -> tuple[Note, str] | None:
        commit, landing = match.commit, match.landing
        start = f"{commit.oid[:12]} contains {landing.cycle}"
        if any(self.repo.is_ancestor(each.commit.oid, commit.oid) for each in earlier):
            return Note.REAPPLIED, f"{start}, which was approved once but applied twice."
        if not self._is_proven(match):
            return Note.UNPROVEN, (
                f"{commit.oid[:12]} changes the same lines as {landing.cycle}, but nothing proves "
                f"that they are in the same place. See `git show {commit.oid[:12]}`."
            )
        if not match.is_original:
            tree = "the same" if commit.tree == landing.draft.tree else "another"
            return Note.SAME_CHANGE, f"{start}, squashed or rebased: same change, {tree} tree."
        if landing.cycle not in landing.log.ledger.finished:
            return Note.INTERRUPTED, f"{start}. The next `cyclegate run` will log its landing."
        return None

    def _is_proven(self, match: MatchedCommit) -> bool:
        """Without the approved files to compare, the digest may still prove a copy's context."""
        if match.in_place or match.new == match.landing.draft.tree:
            return match.in_place or match.commit.tree == match.new
        return matching.has_one_place(self.git, match.old, match.new) and bool(
            approvals.has_digest(self.project, self.git, match)
        )

    def _require(self, span: commits.Range, faulted: set[Oid]) -> None:
        """Apply ``--require``. Faults outside the range become notes, which fail nothing.

        The commits in ``faulted`` already have a fault, so they aren't reported twice.
        """
        inside = {commit.oid for commit in span.commits}
        matched = {each.commit.oid for each in self._all_matches()}
        doubts = (Note.REAPPLIED, Note.UNPROVEN)
        matched -= {each.commit for each in self.remarks if each.code in doubts}
        for index, remark in enumerate(self.remarks):
            if isinstance(remark.code, Fault) and remark.commit not in inside:
                message = f"Outside the range: {remark.message}"
                self.remarks[index] = replace(remark, code=Note.OUT_OF_RANGE, message=message)
        self.remarks += commits.find_unaccounted(self.git, span, matched | faulted)

    def _remarks_for_shallow_clone(self) -> list[Remark]:
        """Adjust the remarks for a shallow clone, which can mimic tampering or hide it."""
        harmless = (Note.SAME_CHANGE, Note.INTERRUPTED, Note.FORGE_APPROVED)
        if any(each.code not in harmless for each in self.remarks):
            return [Remark(Fault.SHALLOW_CLONE, _SHALLOW)]
        message = "This clone is shallow: every landing was checked, but older commits weren't."
        return [Remark(Note.UNCHECKED, message), *self.remarks]

    def _landings(self) -> list[logs.Landing]:
        return [each for log in self.verified_logs for each in log.landings]

    def _all_matches(self) -> list[MatchedCommit]:
        return [each for found in self.matches.values() for each in found]

    @contextmanager
    def _recording_faults(self) -> Iterator[None]:
        try:
            yield
        except AuditError as error:
            self.remarks.append(error.remark)
