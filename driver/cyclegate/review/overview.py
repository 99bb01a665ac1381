"""The summary that the inbox opens with, at the terminal and on the page."""

from collections import Counter
from typing import Any, NamedTuple

from cyclegate.config import limits
from cyclegate.config.formats import FORMAT
from cyclegate.engine.observer import Observer
from cyclegate.engine.project import Project
from cyclegate.lifecycle.situation import (
    BROKEN_POLICY,
    FOR_THE_OWNER,
    WITHDRAWN_CYCLE,
    Group,
    Situation,
)
from cyclegate.lifecycle.spending import Total, dollars, runs, total
from cyclegate.lifecycle.status import Status
from cyclegate.review import inbox, plans, stacks
from cyclegate.review.documents import combined_cost, document, situation_document
from cyclegate.review.outlines import Outline, outlines
from cyclegate.trust.reasons import Code

_RECENT = 10
"""How many finished cycles the summary lists."""
_COUNTED_AS = {
    Group.READY: "ready to land",
    Group.ASKING: "waiting for your answer",
    Group.FAILED: "failed",
}
_HELD_BY: dict[str, str] = {
    Code.SETUP_ERROR: "a login or the set-up",
    Code.BASE_FAILING: "a failing base",
    Code.CEILING: "an agent's ceiling",
    BROKEN_POLICY: "a broken policy",
    WITHDRAWN_CYCLE: "a withdrawn cycle",
}


class Entry(NamedTuple):
    """One cycle in the summary. Only a row that is shown has the fields after its situation."""

    status: Status
    situation: Situation
    outline: Outline | None = None
    warning: str = ""
    on: str | None = None
    """The step under it, until that has landed."""

    @property
    def text(self) -> str:
        """What is happening to it and why. Empty for a draft that is simply ready to land."""
        has_news = self.situation.why or self.status.landing.pull
        is_plain = self.situation.group is Group.READY and not has_news
        return "" if is_plain else self.situation.text

    @property
    def flags(self) -> list[str]:
        return self.outline.words if self.outline else []

    @property
    def cost(self) -> str:
        spent = total(self.status.spending)
        return format_cost(spent) if spent.known_usd else ""


class Overview(NamedTuple):
    groups: dict[Group, list[Entry]]
    most_rows: int
    """How many of each group's entries are shown."""
    policy_fault: str
    """Why the policy can't be read, if no cycle's row says so."""
    cost: Total
    """What agents have spent on the cycles that are still open."""
    plans: list[str]
    """A summary of each current plan."""

    def shown(self, group: Group) -> list[Entry]:
        return self.groups[group][: self.most_rows]

    def hidden(self, group: Group) -> int:
        return len(self.groups[group][self.most_rows :])

    @property
    def waiting(self) -> list[Entry]:
        """The cycles that need the owner, in order."""
        return [entry for group in FOR_THE_OWNER for entry in self.groups[group]]

    @property
    def headline(self) -> str:
        """Count everything that needs the owner, or can't go on."""
        counts: Counter[str] = Counter()
        for group, entries in self.groups.items():
            for entry in entries:
                why = entry.situation.why
                if group in _COUNTED_AS:
                    counts[_COUNTED_AS[group]] += 1
                elif group is Group.HELD:
                    counts[f"held up by {_HELD_BY.get(why, why)}"] += 1
                elif why == Code.BUDGET:
                    counts["waiting for a budget or a limit"] += 1
        sentences = []
        if counts:
            sentences.append(", ".join(f"{count} {words}" for words, count in counts.items()) + ".")
        if self.policy_fault:
            sentences.append("The policy is broken.")
        return " ".join(sentences) or "Nothing is waiting for you."


def overview(project: Project, *, show_all: bool = False) -> Overview:
    """Sort the open and the recently finished cycles into groups."""
    return with_details(project, sorted_cycles(project, show_all=show_all))


def inputs(project: Project) -> tuple[object, ...]:
    """Return all that ``sorted_cycles`` depends on. While it is the same, so is the answer."""
    ledger = project.log.read()
    branches = {status.branch for status in ledger.unfinished()}
    branches.add(project.repo.current_branch() or "")
    branches.add(project.repo.config.get("cyclegate.policy", ""))
    tips = [(branch, project.target(branch)) for branch in sorted(branches) if branch]
    return ledger.tip, sorted(project.driven()), tips


def sorted_cycles(project: Project, *, show_all: bool = False) -> Overview:
    """Return the overview without the slower details, which ``with_details`` adds."""
    ledger = project.log.read()
    latest_finished = list(ledger.finished)[: -_RECENT - 1 : -1]
    recent = [ledger[cycle_id] for cycle_id in (*ledger.unmerged, *latest_finished)]
    statuses = {each.id: each for each in (*ledger.queue(), *stacks.in_order(project), *recent)}
    most_rows = len(statuses) if show_all else limits.INBOX_ROWS
    observer = Observer(project, most_merges=most_rows)
    groups: dict[Group, list[Entry]] = {group: [] for group in Group}
    for status in statuses.values():
        situation = observer.situation(status)
        groups[situation.group].append(Entry(status, situation))
    is_said = any(entry.situation.why == BROKEN_POLICY for entry in groups[Group.HELD])
    agent_runs = (run for status in ledger.unfinished() for run in runs(status.spending))
    return Overview(
        groups=groups,
        most_rows=most_rows,
        policy_fault="" if is_said else _policy_fault(project, observer),
        cost=combined_cost(agent_runs),
        plans=[plans.summary(ledger, name) for name in plans.current(ledger)],
    )


def with_details(project: Project, summary: Overview) -> Overview:
    """Add the outline, the warning and the step under it to each row that is shown."""
    still_open = project.log.ledger.open
    shown = [entry.status for group in Group for entry in summary.shown(group)]
    found = outlines(project, [status for status in shown if status.id in still_open])
    groups = {group: list(entries) for group, entries in summary.groups.items()}
    for group, entries in groups.items():
        for row, (status, situation, *_) in enumerate(summary.shown(group)):
            warning = inbox.decision_warning(project, status, situation)
            on = status.registration.on if status.registration.on in still_open else None
            entries[row] = Entry(status, situation, found.get(status.id), warning, on)
    return summary._replace(groups=groups)


def _policy_fault(project: Project, observer: Observer) -> str:
    """Check the policy of each branch that has open cycles, or else of the current branch."""
    branches = sorted({status.branch for status in project.log.ledger.unfinished()})
    current = project.repo.current_branch()
    if not branches and current and (tip := project.target(current)) and project.policy_file(tip):
        branches = [current]
    return next(filter(None, map(observer.policy_fault, branches)), "")


def format_cost(spent: Total) -> str:
    """Format a cost that is at least partly known, in a word or two."""
    if spent.usd is None:
        return f"{dollars(spent.known_usd)} or more"
    return dollars(spent.usd)


def overview_document(summary: Overview) -> dict[str, Any]:
    """Return what `review --json` prints: the headline, and the cycles that need a decision."""
    entries = [entry for entries in summary.groups.values() for entry in entries]
    undecided = [entry for entry in entries if inbox.needs_decision(entry.status)]
    others = [entry for entry in summary.waiting if not inbox.needs_decision(entry.status)]
    return {
        "format": FORMAT,
        "headline": summary.headline,
        "cycles": [_entry_document(entry) for entry in undecided],
        "stopped": [_entry_document(entry) for entry in others],
    }


def _entry_document(entry: Entry) -> dict[str, Any]:
    fields = document(entry.status) | situation_document(entry.situation)
    if entry.outline:
        fields |= {"size": entry.outline.size, "flags": entry.outline.flags}
    return fields
