"""Prints where cycles stand after a command has changed them."""

from collections.abc import Sequence
from typing import Any

from cyclegate.cli.output import print_json, say, tell
from cyclegate.config.formats import FORMAT
from cyclegate.engine.project import Project
from cyclegate.engine.tick import Driven
from cyclegate.errors import SetupError
from cyclegate.lifecycle.ledger import Ledger
from cyclegate.lifecycle.status import Status
from cyclegate.review import plans
from cyclegate.review.documents import describe, document, fault_document


def show_status(project: Project, status: Status, as_json: bool) -> None:
    if as_json:
        print_json(document(status))
    else:
        say(describe(project, status))


def show_tick(
    project: Project, driven: Sequence[Driven], ids: Sequence[str], *, since: int, as_json: bool
) -> None:
    """Print the cycles with these ids, or else those that have news.

    ``since`` is the number of the log's last event before the run.
    """
    ledger = project.log.ledger
    statuses = _named(ledger, ids) if ids else _with_news(driven)
    if as_json:
        print_json(_as_document(statuses, driven, is_one=len(set(ids)) == 1))
    else:
        for status in statuses:
            say(describe(project, status))
        for name, plan in ledger.plans.items():
            if plan.trial and plan.trial.seq > since:
                say(plans.summary(ledger, name))
    for each in driven:
        if each.fault:
            tell(f"{each.status.id} couldn't be advanced. {each.fault.message}")


def _named(ledger: Ledger, ids: Sequence[str]) -> list[Status]:
    """Return the cycles with these ids. A recurring cycle stands for its newest instance."""
    statuses = []
    for name in dict.fromkeys(ids):
        instance = ledger.latest_instance.get(ledger[name].id, name)
        statuses.append(ledger[instance])
    return statuses


def _with_news(driven: Sequence[Driven]) -> list[Status]:
    """Return the cycles that have changed, or that a fault of the machine still holds up."""
    return [
        each.status
        for each in driven
        if each.status != each.before or each.exit_code == SetupError.exit_code
    ]


def _as_document(
    statuses: Sequence[Status], driven: Sequence[Driven], *, is_one: bool
) -> dict[str, Any]:
    documents = [document(status) for status in statuses]
    answer = documents[0] if is_one else {"format": FORMAT, "cycles": documents}
    faults = [each.fault for each in driven if each.fault]
    if faults:
        answer["error"] = fault_document(faults[0])
    return answer
