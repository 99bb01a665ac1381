"""Runs the policy's agents as the judges of a blind panel.

Each question is one run of an agent, under the policy's sandbox and budgets, with the whole panel
counted as one cycle. Judges work in a repository of their own, which holds nothing but the scripts
that their commands name: the owner's files and git objects would show which arm wrote what.
"""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from msgspec.structs import replace

from cyclegate.agents import sessions
from cyclegate.agents.accounts import Obstacle
from cyclegate.agents.payers import Payer, panels_folder
from cyclegate.checks.panel.questions import Panel, Question, digest
from cyclegate.checks.panel.record import FAILED, UNREADABLE, Answer, Judge, Record
from cyclegate.config import commands
from cyclegate.config.policy import Policy
from cyclegate.engine.project import Project
from cyclegate.engine.protection import follow
from cyclegate.errors import BadInput, Refused
from cyclegate.git import trees
from cyclegate.git.command import Git
from cyclegate.git.repository import Repository
from cyclegate.lifecycle.spending import Review, Stopped, Total, total
from cyclegate.locks import locked
from cyclegate.text import listed
from cyclegate.trust.changes import SUBMODULE, Entry, Oid
from cyclegate.trust.reasons import Code, Delay, Reason, reason
from cyclegate.workspace.workspace import Task, Workspace, WorkspaceFactory

FAILURES_IN_A_ROW = 3
"""After this many runs with no reply, a judge is left until the command is run again."""


class PanelRun(NamedTuple):
    """What one run of the command did, and what is left."""

    added: int
    missing: int
    unreadable: int
    cost: Total
    stops: list[Reason]
    """Why judges have answers missing."""


class _Turn(NamedTuple):
    question: Question
    judge: Judge
    run: int


def run_panel(
    project: Project, panel: Panel, *, retry: bool, progress: Callable[[int, int, Answer], None]
) -> PanelRun:
    """Ask each judge every question that the record has no answer to."""
    head = project.repo.head() or trees.empty_tree(project.git)
    policy = project.rules(head).policy
    judges = seat_judges(panel, policy)
    name = f"panel-{digest(os.path.relpath(panel.record.resolve(), project.repo.root))[:12]}"
    with locked(panels_folder(project) / f"{name}.lock", wait=0):
        record, payer = Record(panel), Payer.panel(project, policy, name)
        for judge in judges:
            record.require_same(judge)
        turns = _turns(record, judges, again={FAILED, UNREADABLE} if retry else {FAILED})
        before = len(record.answers)
        with _blind_workspace(project, head, policy, panel, name) as workspace:
            for judge in {turn.judge for turn in turns}:
                sessions.require_present(workspace, judge.name, policy.agents[judge.name])
            stops = _Sitting(record, payer, workspace).take(turns, progress)
    missing = len(_turns(record, judges, again={FAILED}))
    return PanelRun(
        added=sum(answer.error != FAILED for answer in record.answers[before:]),
        missing=missing,
        unreadable=len(_turns(record, judges, again={FAILED, UNREADABLE})) - missing,
        cost=total(payer.spending()),
        stops=stops,
    )


def seat_judges(panel: Panel, policy: Policy) -> list[Judge]:
    """Look up the judges in the policy. Raises Refused if one is related to a contestant."""
    if not panel.settings.judges:
        raise BadInput(f"{panel.name} has no `judges`. Name some agents, or --export a sheet.")
    judges = []
    for name in dict.fromkeys(panel.settings.judges):
        agent = policy.agents.get(name)
        if agent is None or agent.family is None:
            raise BadInput(
                f"{name} can't judge: the committed policy needs [agents.{name}], with its model's "
                '`family`, such as "llama". Add that, and commit it.'
            )
        family = agent.family.casefold()
        if related := [arm for arm, own in panel.settings.arms.items() if own.casefold() == family]:
            raise Refused(
                f"{name} is refused a seat, and nobody was asked: it shares the family "
                f"{agent.family} with {listed(related)}. Take it out of `judges`.",
                code="same-family",
            )
        command = sessions.agent_command(agent, reviews=True)
        judges.append(Judge(name, agent.family, commands.written(command)))
    return judges


def _turns(record: Record, judges: Sequence[Judge], again: set[str]) -> list[_Turn]:
    """Return the turns with no answer, and then those whose error is one to try ``again``."""
    runs = range(1, record.panel.settings.runs + 1)
    every = (
        _Turn(q, judge, run) for run in runs for q in record.panel.questions for judge in judges
    )
    found = {turn: record.get(*turn) for turn in every}
    return [
        *(turn for turn, answer in found.items() if answer is None),
        *(turn for turn, answer in found.items() if answer and answer.error in again),
    ]


@contextmanager
def _blind_workspace(
    project: Project, head: Oid, policy: Policy, panel: Panel, name: str
) -> Iterator[Workspace]:
    folder = project.repo.state / "panels" / name
    folder.mkdir(parents=True, exist_ok=True)
    Git(folder).run("init", "--quiet", "--template=")
    repo = Repository.find(folder)
    tree = _scripts_tree(project.git, head, policy, panel.settings.judges, repo)
    read = tuple(str(project.repo.root / os.path.expanduser(p)) for p in policy.workspace.read)
    settings = policy.workspace.model_copy(update={"share": (), "setup": None, "read": read})
    factory = WorkspaceFactory(
        repo, settings, "panel", trees.commit(repo.git, tree, (), "Judge"), 0
    )
    with factory.open(tree, "panel") as workspace:
        yield workspace


def _scripts_tree(
    git: Git, head: Oid, policy: Policy, judges: Sequence[str], repo: Repository
) -> Oid:
    """Copy the committed scripts that the agents run into a tree of another repository."""
    runs = filter(None, (policy.agents[name].run for name in judges))
    named = {path for run in runs for path in follow(git, head, policy, run).scripts}
    scripts = {
        path: Entry(entry.mode, trees.write_blob(repo.git, trees.read(git, head, path) or b""))
        for path, entry in trees.entries(git, head, named).items()
        if entry.mode != SUBMODULE
    }
    return trees.edit(repo.git, trees.empty_tree(repo.git), scripts)


class _Sitting(NamedTuple):
    """What it takes to ask the judges."""

    record: Record
    payer: Payer
    workspace: Workspace

    def take(
        self, turns: Sequence[_Turn], progress: Callable[[int, int, Answer], None]
    ) -> list[Reason]:
        """Take the turns in order. A judge that can't go on is skipped, and the others continue."""
        stopped: dict[Judge, Reason] = {}
        failed: dict[Judge, Reason] = {}
        in_a_row = Counter[Judge]()
        for number, turn in enumerate(turns, 1):
            judge = turn.judge
            if judge in stopped:
                continue
            try:
                answer = self._ask(turn)
            except Delay as delay:
                advice = delay.reason.message.replace("withdraw the cycle", "ask fewer questions")
                stopped[judge] = replace(delay.reason, message=advice)
                continue
            progress(number, len(turns), answer)
            in_a_row[judge] = in_a_row[judge] + 1 if answer.error == FAILED else 0
            if in_a_row[judge]:
                output = self.workspace.factory.outputs.files()[-1]
                failed[judge] = reason(Code.SETUP_ERROR, f"{answer.comment} See {output}.")
            if in_a_row[judge] == FAILURES_IN_A_ROW:
                stopped[judge] = failed[judge]
        return list({each.message: each for each in (failed | stopped).values()}.values())

    def _ask(self, turn: _Turn) -> Answer:
        """Run a judge, and record its answer. Raises Delay at a budget or a usage limit."""
        question, judge, number = turn
        timeout = self.record.panel.settings.timeout
        prompt = question.prompt.encode()
        task = Task(name=judge.name, command=(), timeout=timeout, stdin=prompt, read_only=True)
        with sessions.paid_run(self.payer, self.workspace, judge.name, task) as run:
            run.review = Review(question.id, ())
            ran, reported = run.ran, run.account
            if reported.obstacle:
                run.stopped = Stopped.MIDWAY if reported.worked else Stopped.AT_ONCE
            if reported.obstacle is Obstacle.USAGE_LIMIT:
                raise Delay(Code.BUDGET, f"The judge {judge.name} has met a usage limit.")
            replied = not (ran.failed or reported.obstacle)
            no_reply = [f"The judge {judge.name} gave no reply ({ran.ending}).", *run.notes]
            reply = run.masked(reported.answer).strip() if replied else " ".join(no_reply)
            choice = question.choice_in(reply) if replied else None
            answer = self.record.answer(question, judge, choice, reply, number)
            answer = replace(
                answer,
                error=answer.error if replied else FAILED,
                usd=reported.usd,
                tokens=reported.tokens,
                seconds=round(ran.outcome.seconds, 3),
            )
            self.record.append([answer])
        return answer
