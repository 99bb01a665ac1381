"""An agent's way in. Inside the policy's ``[proposals]`` a cycle is registered; outside, it waits.

Either way it is frozen at once, so the owner later registers the very bytes that were shown.
"""

from collections.abc import Iterator

from cyclegate.core import events as ev
from cyclegate.core import limits
from cyclegate.core.bounds import OffLimits, Violation, out_of_bounds
from cyclegate.core.changes import SYMLINK
from cyclegate.core.errors import Refused
from cyclegate.core.objections import objections
from cyclegate.core.reasons import loggable
from cyclegate.core.states import State
from cyclegate.core.status import Status, WrongState
from cyclegate.core.text import listed
from cyclegate.effects.git import trees
from cyclegate.effects.log import person
from cyclegate.usecases.driving import bounding
from cyclegate.usecases.driving.course import off_limits
from cyclegate.usecases.intake import branches, registration
from cyclegate.usecases.intake.registration import Prepared, Source
from cyclegate.usecases.project import Project, parse_cycle

_ENDED = (State.FAILED, State.REJECTED)


def propose(project: Project, source: Source, branch: str | None = None) -> Status:
    """To propose an undecided cycle again, just as it was, changes nothing."""
    prepared = registration.prepare(project, source, branch)
    undecided = {each.id: each for each in project.log.read().unfinished() if _is_undecided(each)}
    if (same := undecided.get(prepared.id)) and same.registration == prepared.registration:
        return same
    registration.require_new(project, prepared.id)
    if len(undecided) >= limits.OPEN_PROPOSALS:
        raise Refused(
            f"{prepared.id} isn't proposed: {len(undecided)} proposals are undecided already. "
            "Wait for the owner to run `cyclegate review`."
        )
    found = loggable(_shortened(each) for each in _objections(project, prepared))
    frozen, actor = prepared.registration, person(project.repo)
    event = (
        ev.Propose(registration=frozen, objections=found, actor=actor)
        if found
        else ev.Register(registration=frozen, preapproved=True, actor=actor)
    )
    return registration.open_cycle(project, prepared.id, event)


def accept(project: Project, cycle_id: str) -> Status:
    """The owner registers a proposal as it was frozen, if the tip's policy still admits it."""
    status = project.log.read()[cycle_id]
    if status.state is not State.PROPOSED:
        raise WrongState(
            f"{status.id} is {status.state}, and isn't a waiting proposal. "
            f"See `cyclegate status {status.id}`."
        )
    frozen = status.registration
    source = Source(status.id, f"The proposal {status.id}", frozen.text.encode())
    cycle = parse_cycle(frozen.text, source.name)
    tip = project.tip(status.branch)
    registration.validate(project, source, cycle, tip, [file.path for file in frozen.files])
    registration.require_true_ceiling(project, cycle, project.rules(tip).policy)
    project.clear_locks()
    event = ev.Register(registration=frozen, actor=person(project.repo))
    return project.log.append(status.id, event, seen=status)[status.id]


def _is_undecided(status: Status) -> bool:
    return bool(status.objections or status.preapproved) and status.state not in _ENDED


def _shortened(objection: str) -> str:
    most = limits.NOTE_LENGTH
    return objection if len(objection) <= most else f"{objection[:most]} [cut: read the file]"


def _objections(project: Project, prepared: Prepared) -> Iterator[str]:
    frozen, policy = prepared.registration, prepared.rules.policy
    if not branches.is_the_owners(project, frozen.branch):
        yield (
            f"It targets {frozen.branch}, where the owner has registered nothing yet, "
            "and would run under that branch's policy."
        )
    barred = off_limits(project, prepared.rules, prepared.tip, set())
    yield from objections(prepared.cycle, [file.path for file in frozen.files], policy, barred)
    if frozen.file.was and frozen.file.was.oid != frozen.file.entry.oid:
        yield f"It would replace the committed {frozen.file.path}."
    if found := _frozen_violations(project, prepared, barred):
        yield out_of_bounds("acceptance.files: they are", found).reason.message
    if ignored := _ignored(project, [file.path for file in frozen.files if not file.was]):
        yield f"acceptance.files: git ignores {listed(ignored)}, which may be private."


def _frozen_violations(project: Project, prepared: Prepared, barred: OffLimits) -> list[Violation]:
    """Frozen files land without meeting the bounds, so they meet them here."""
    git, tip = project.git, prepared.tip
    start = trees.edit(git, tip, {file.path: file.entry for file in prepared.registration.files})
    changes = trees.changes(git, tip, start)
    links = [path for path, _, new in changes if new and new.mode == SYMLINK]
    return [
        *bounding.stray(git, [each for each in changes if each.path not in links], ["**"], barred),
        *(Violation(path, "a symlink") for path in links),
        *bounding.unfixed(git, prepared.rules.policy.fixed, tip, start),
    ]


def _ignored(project: Project, paths: list[str]) -> list[str]:
    listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--")
    return project.git.fields(*listing, *paths) if paths else []
