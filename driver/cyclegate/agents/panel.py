"""Runs the policy's agents as the judges of a blind panel.

Each question is one run of an agent, under the policy's sandbox and budgets, with the whole panel
counted as one cycle. Judges work in a repository of their own, which holds nothing but the scripts
that their commands name: the owner's files and git objects would show which arm wrote what.
"""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from typing import NamedTuple

from msgspec.structs import replace

from cyclegate.agents import sessions
from cyclegate.agents.accounts import Obstacle
from cyclegate.agents.budget import Payer, panels_folder
from cyclegate.agents.running import paid_run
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
from cyclegate.lifecycle.spending import Review, Total, total
from cyclegate.locks import locked
from cyclegate.text import listed
from cyclegate.trust.changes import SUBMODULE, Entry, Oid
from cyclegate.trust.reasons import Code, Delay, Reason, reason
from cyclegate.workspace.workspace import Task, Workspace, WorkspaceFactory

_MAX_FAILURES_IN_A_ROW = 3
"""After this many runs with no reply, a judge is skipped until the command is run again."""


class PanelRun(NamedTuple):
    """What one run of the command did, and what is left."""

    added: int
    missing: int
    unreadable: int
    cost: Total
    stops: list[Reason]
    """Why some judges didn't answer every question."""


class _Request(NamedTuple):
    """One question for one judge, in one of the panel's repeated runs."""

    question: Question
    judge: Judge
    run: int


def run_panel(
    project: Project, panel: Panel, *, retry: bool, progress: Callable[[int, int, Answer], None]
) -> PanelRun:
    """Ask each judge every question that the record has no answer to."""
    head = project.repo.head() or trees.empty_tree(project.git)
    policy = project.rules(head).policy
    judges = _find_judges(panel, policy)
    name = f"panel-{digest(os.path.relpath(panel.record.resolve(), project.repo.root))[:12]}"
    with locked(panels_folder(project) / f"{name}.lock", wait=0):
        record, payer = Record(panel), Payer.panel(project, policy, name)
        for judge in judges:
            record.require_same(judge)
        requests = _pending(record, judges, retry={FAILED, UNREADABLE} if retry else {FAILED})
        before = len(record.answers)
        with _blind_workspace(project, head, policy, panel, name) as workspace:
            for judge in {request.judge for request in requests}:
                sessions.require_present(workspace, judge.name, policy.agents[judge.name])
            stops = _ask_all(record, payer, workspace, requests, progress)
    missing = len(_pending(record, judges, retry={FAILED}))
    return PanelRun(
        added=sum(answer.error != FAILED for answer in record.answers[before:]),
        missing=missing,
        unreadable=len(_pending(record, judges, retry={FAILED, UNREADABLE})) - missing,
        cost=total(payer.spending()),
        stops=stops,
    )


def _find_judges(panel: Panel, policy: Policy) -> list[Judge]:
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
                f"No judge was asked, because {name} is of the same model family ({agent.family}) "
                f"as {listed(related)}. Remove it from `judges`.",
                code="same-family",
            )
        command = sessions.agent_command(agent, reviews=True)
        judges.append(Judge(name, agent.family, commands.written(command)))
    return judges


def _pending(record: Record, judges: Sequence[Judge], retry: set[str]) -> list[_Request]:
    """Return the requests with no answer, and then those whose error is in ``retry``."""
    runs = range(1, record.panel.settings.runs + 1)
    questions = dict.fromkeys(record.panel.questions)
    unanswered, to_retry = [], []
    for run, question, judge in product(runs, questions, judges):
        answer = record.get(question, judge, run)
        if answer is None:
            unanswered.append(_Request(question, judge, run))
        elif answer.error in retry:
            to_retry.append(_Request(question, judge, run))
    return unanswered + to_retry


@contextmanager
def _blind_workspace(
    project: Project, head: Oid, policy: Policy, panel: Panel, name: str
) -> Iterator[Workspace]:
    """Open a workspace in a separate repository that has only the judges' scripts."""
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
    scripts = {}
    for path, entry in trees.entries(git, head, named).items():
        if entry.mode != SUBMODULE:
            content = trees.read(git, head, path) or b""
            scripts[path] = Entry(entry.mode, trees.write_blob(repo.git, content))
    return trees.edit(repo.git, trees.empty_tree(repo.git), scripts)


def _ask_all(
    record: Record,
    payer: Payer,
    workspace: Workspace,
    requests: Sequence[_Request],
    progress: Callable[[int, int, Answer], None],
) -> list[Reason]:
    """Ask each question in order, skipping judges that can't go on. Return what went wrong."""
    problems: dict[Judge, Reason] = {}
    stopped: set[Judge] = set()
    failures = Counter[Judge]()
    for number, request in enumerate(requests, 1):
        judge = request.judge
        if judge in stopped or failures[judge] == _MAX_FAILURES_IN_A_ROW:
            continue
        try:
            answer = _ask(record, payer, workspace, request)
        except Delay as delay:
            advice = delay.reason.message.replace("withdraw the cycle", "ask fewer questions")
            problems[judge] = replace(delay.reason, message=advice)
            stopped.add(judge)
            continue
        progress(number, len(requests), answer)
        failures[judge] = failures[judge] + 1 if answer.error == FAILED else 0
        if failures[judge]:
            output = workspace.factory.outputs.files()[-1]
            problems[judge] = reason(Code.SETUP_ERROR, f"{answer.comment} See {output}.")
    return list({each.message: each for each in problems.values()}.values())


def _ask(record: Record, payer: Payer, workspace: Workspace, request: _Request) -> Answer:
    """Run a judge, and record its answer. Raises Delay at a budget or a usage limit."""
    question, judge, number = request
    timeout, prompt = record.panel.settings.timeout, question.prompt.encode()
    task = Task(name=judge.name, command=(), timeout=timeout, stdin=prompt, read_only=True)
    with paid_run(payer, workspace, judge.name, task) as run:
        run.review = Review(question.id, ())
        ran, report = run.ran, run.report
        if report.obstacle:
            run.mark_stopped()
        if report.obstacle is Obstacle.USAGE_LIMIT:
            raise Delay(Code.BUDGET, f"The judge {judge.name} reached a usage limit.")
        if ran.failed or report.obstacle:
            note = " ".join([f"The judge {judge.name} gave no reply ({ran.ending}).", *run.notes])
            answer = replace(record.answer(question, judge, None, note, number), error=FAILED)
        else:
            reply = run.mask(report.answer).strip()
            answer = record.answer(question, judge, question.choice_in(reply), reply, number)
        seconds = round(ran.outcome.seconds, 3)
        answer = replace(answer, usd=report.usd, tokens=report.tokens, seconds=seconds)
        record.append([answer])
    return answer
