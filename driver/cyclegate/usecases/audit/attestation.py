"""``--attest``: a landing that passed the audit, as an in-toto Statement."""

from typing import Any

from cyclegate import __version__
from cyclegate.core import events as ev
from cyclegate.core.formats import FORMAT
from cyclegate.effects.git.repository import Repository
from cyclegate.usecases.audit import logs
from cyclegate.usecases.audit.report import Report

PREDICATE = "urn:cyclegate:landing:v1"


def statement(repo: Repository, report: Report, name: str) -> dict[str, Any]:
    carrier = report.carrier(name)
    commit, landing = carrier.commit, carrier.landing
    status, approval, tip = landing.status, landing.approval, landing.book.tip
    logged = (each.event for each in logs.events(repo, tip))
    latest = {type(event): event for event in logged if event.cycle == landing.cycle}
    registered, key = latest[ev.Register], report.signer(carrier)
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
            "attempts": status.attempts,
            "baseline": status.baseline,
            "verified": {
                "tree": landing.draft.tree,
                "base": landing.draft.base,
                # After a squash or a rebase, the checks never saw the subject's tree.
                "is_subject": commit.tree == landing.draft.tree,
                "sandbox": status.sandbox,
                "results": status.verified,
            },
            "approved": {
                "by": approval.email,
                "at": latest[ev.Approve].at,
                "digest": approval.digest,
                "key": key and key.fingerprint,
                "signature": key and approval.signature,
            },
        },
    }
