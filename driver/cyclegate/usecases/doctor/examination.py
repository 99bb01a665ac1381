"""The examinations, in order. Each needs only what the ones before it have shown to work."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from cyclegate.core.changes import Oid
from cyclegate.core.errors import CyclegateError
from cyclegate.usecases.doctor import machine, policy, proof, repository
from cyclegate.usecases.doctor.diagnosis import Diagnosis, problem
from cyclegate.usecases.progress import Progress
from cyclegate.usecases.project import Project


def examine(folder: Path, progress: Progress) -> Iterator[Diagnosis]:
    """Nothing is logged, and nothing of the owner's is changed."""
    topic = "git"
    try:
        yield machine.git(folder)
        topic = "repository"
        project = Project.find(folder)
        tip, diagnosis = repository.target(project)
        yield diagnosis
        yield from _apart("repository", lambda: repository.gaps(project, tip))
        yield from _apart("log", lambda: [repository.log(project)])
        yield repository.identity(project)
        topic = "state"
        yield machine.state(project.repo)
        topic = "policy"
        yield from policy.committed(project, tip)
        topic = "sandbox"
        yield machine.sandbox(project.repo, project.rules(tip).policy)
        yield from _under_the_policy(project, tip, progress)
    except CyclegateError as error:
        yield problem(topic, error)


def _under_the_policy(project: Project, tip: Oid, progress: Progress) -> Iterator[Diagnosis]:
    yield from policy.shares(project, tip)
    yield from policy.ceilings(project, tip)
    yield from _apart("workspace", lambda: proof.prove(project, tip, progress))


def _apart(topic: str, look: Callable[[], Iterable[Diagnosis]]) -> Iterator[Diagnosis]:
    """An examination whose fault doesn't stop the later ones."""
    try:
        yield from look()
    except CyclegateError as error:
        yield problem(topic, error)
