"""The result of an audit, and the in-toto attestation of a landing that passed it."""

from collections import Counter
from typing import Any, NamedTuple

from cyclegate import __version__
from cyclegate.audit import logs
from cyclegate.audit.logs import Fault, MatchedCommit, Note, Remark, VerifiedLog
from cyclegate.config.formats import FORMAT
from cyclegate.config.patterns import composed
from cyclegate.config.ssh_keys import Key
from cyclegate.errors import Refused
from cyclegate.git.repository import Repository
from cyclegate.lifecycle import events as ev
from cyclegate.trust.changes import Oid

PREDICATE = "urn:cyclegate:landing:v1"


class Report(NamedTuple):
    logs: list[VerifiedLog]
    matches: dict[Oid, list[MatchedCommit]]
    """The commits that contain each landing, keyed by the commit that the log names."""
    signers: dict[tuple[Oid, str], Key]
    """The key that signed each commit and cycle, if the signature covers the commit's content."""
    remarks: list[Remark]
    required: int | None
    """How many commits ``--require`` named."""

    @property
    def faults(self) -> list[Remark]:
        return [each for each in self.remarks if isinstance(each.code, Fault)]

    @property
    def notes(self) -> list[Remark]:
        return [each for each in self.remarks if isinstance(each.code, Note)]

    @property
    def events(self) -> int:
        return sum(log.ledger.seq for log in self.logs)

    @property
    def policies(self) -> dict[str, Oid]:
        """The policy's commit, for each cycle that was judged by a policy on its own branch."""
        return {name: commit for log in self.logs for name, commit in log.policies.items()}

    def signer(self, match: MatchedCommit) -> Key | None:
        return self.signers.get((match.commit.oid, match.landing.cycle))

    @property
    def signed(self) -> Counter[str]:
        """The number of landings that each key signed, by its fingerprint."""
        counts: Counter[str] = Counter()
        for copies in self.matches.values():
            keys = [self.signer(copy) for copy in copies]
            if keys[0] and all(keys):
                counts[keys[0].fingerprint] += 1
        return counts

    def landed_commit(self, name: str) -> MatchedCommit:
        """Find a landed commit by its cycle's id or its own. Raises Refused if it is in doubt."""
        found = []
        for copies in self.matches.values():
            best = next((copy for copy in copies if copy.is_original), copies[0])
            if best.landing.cycle == composed(name) or best.commit.oid == name:
                found.append(best)
        cycles = {composed(name), *(each.landing.cycle for each in found)}
        for fault in self.faults:
            if fault.cycle is None or fault.cycle in cycles:
                raise Refused(f"The audit fails. {fault.message}", code=fault.code)
        if len(found) > 1:
            commits = " or ".join(each.commit.oid for each in found)
            raise Refused(f"Several cycles have landed as {name}. Name the commit: {commits}.")
        if found:
            return found[0]
        known = (log for log in self.logs if log.ledger.get(composed(name)))
        status = next(known, self.logs[0]).ledger[name]
        cause = (
            "its commit isn't on the branch" if status.landing.commit else f"it is {status.state}"
        )
        raise Refused(
            f"{status.id} has no landed commit here: {cause}. See `cyclegate log {status.id}`.",
            code="wrong-state",
        )


def statement(repo: Repository, report: Report, name: str) -> dict[str, Any]:
    """Describe a landing as an in-toto Statement, for ``audit --attest``."""
    match = report.landed_commit(name)
    commit, landing = match.commit, match.landing
    status, approval, tip = landing.status, landing.approval, landing.log.tip
    logged = (each.event for each in logs.events(repo, tip))
    latest = {type(event): event for event in logged if event.cycle == landing.cycle}
    registered, key = latest[ev.Register], report.signer(match)
    return {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [
            {"name": landing.cycle, "digest": {"gitCommit": commit.oid, "gitTree": commit.tree}}
        ],
        "predicateType": PREDICATE,
        "predicate": {
            "format": FORMAT,
            "auditor": f"cyclegate {__version__}",
            "cycle": landing.cycle,
            "title": status.registration.title,
            "branch": landing.branch,
            "log": {"name": tip.name, "commit": tip.commit},
            "registered": {"by": registered.actor, "at": registered.at},
            "attempts": status.attempts.used,
            "baseline": status.baseline,
            "verified": {
                "tree": landing.draft.tree,
                "base": landing.draft.base,
                # After a squash or a rebase, the checks never saw the subject's tree.
                "is_subject": commit.tree == landing.draft.tree,
                "policy": landing.policy or landing.draft.base,
                "sandbox": status.candidates.sandbox,
                "results": status.evidence.verified,
            },
            "approved": {
                "by": approval.name if approval.forge else approval.email,
                "at": latest[ev.Accept if approval.forge else ev.Approve].at,
                "forge": approval.forge,
                "digest": approval.digest,
                "key": key and key.fingerprint,
                "signature": key and approval.signature,
                "request": key and approval.request,
            },
        },
    }
