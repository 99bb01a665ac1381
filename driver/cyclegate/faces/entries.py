"""An event of the log as every face gives it: as JSON, and in a few words."""

from collections.abc import Iterable
from typing import Any

import msgspec

from cyclegate.core import events as ev
from cyclegate.core.text import listed
from cyclegate.core.verdicts import Result
from cyclegate.usecases.audit.history import Entry


def document(entry: Entry) -> dict[str, Any]:
    """The event as it is stored, and where."""
    stored: dict[str, Any] = msgspec.to_builtins(entry.event)
    return stored | {"log": entry.log, "log_commit": entry.commit}


def detail(event: ev.Event) -> str:
    match event:
        case ev.Register(preapproved=True):
            return f"{event.registration.title} (pre-approved by the policy)"
        case ev.Register() | ev.Propose():
            return event.registration.title
        case ev.Baseline():
            before = f"{_verdicts([event.result])} " if event.result else ""
            return f"{before}on {event.base[:12]}"
        case ev.Attempt():
            return f"attempt {event.number}" + (f": {event.override}" if event.override else "")
        case ev.Submit() | ev.Build():
            return f"tree {event.work.tree[:12]}"
        case ev.Gate(baseline=Result() as before):
            return f"{_verdicts(event.results)}; without the work, {_verdicts([before])}"
        case ev.Gate() | ev.Verify():
            return f"{_verdicts(event.results)}; sandbox {event.sandbox}"
        case ev.Record():
            return listed([addition.path for addition in event.additions])
        case ev.Stage():
            return f"tree {event.tree[:12]}"
        case ev.Drafted():
            return f"digest {event.draft.digest[:12]}: {listed(event.paths)}"
        case ev.Approve(approval=approval):
            signed = ", with a signature" if approval.signature else ""
            return f"digest {approval.digest[:12]}, by {approval.name}{signed}"
        case ev.Intend():
            return event.commit[:12]
        case ev.Land():
            return f"{event.commit[:12]} on {event.branch}"
        case ev.Wait(waiting_for=ids) if ids:
            return f"for {listed(ids)}"
        case ev.Refuse() | ev.Fail() | ev.Return() | ev.Wait() if event.reason:
            return f"{event.reason.code}: {event.reason.message}"
        case ev.Spent():
            return f"${event.spend.usd:.2f}" if event.spend.usd else ""
        case ev.Block():
            return f"findings: {len(event.keys)}"
        case ev.Adjudicate():
            return listed([f"{each.ruling}: {each.reason}" for each in event.rulings])
        case ev.Reject() | ev.Retry() | ev.Withdraw() | ev.Pause():
            return event.note or ""
    return ""


def _verdicts(results: Iterable[Result]) -> str:
    return ", ".join(f"{result.name} {result.verdict}" for result in results)
