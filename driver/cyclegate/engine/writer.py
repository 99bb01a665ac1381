"""Which clone writes a shared log, and which of its cycles that clone may run.

The clone that has the log as a local branch is its writer. One that has only a fetched copy is a
follower. `register` and `run` create the branch. `sync` deletes it once another clone has appended.

Anyone who can push can add to a fetched log. So a clone that takes over marks each cycle with
somebody else's events as *foreign*, unless a key in the policy has endorsed all of those events.
``admission`` decides how much of a foreign cycle to keep.
"""

from contextlib import suppress

from msgspec.structs import replace

from cyclegate.config.ssh_keys import Key
from cyclegate.engine import provenance, signatures
from cyclegate.engine.project import Project
from cyclegate.errors import BadInput, Refused
from cyclegate.git import history, parcels, refs, trees
from cyclegate.lifecycle.recurrence import is_template, template_of
from cyclegate.lifecycle.status import Status
from cyclegate.trust import requests
from cyclegate.trust.requests import Endorsement


class Unendorsed(Refused):
    code = "bad-signature"

    def __init__(self, status: Status) -> None:
        super().__init__(
            f"{status.id} wasn't run: it comes from a fetched log, and no key in the policy has "
            f"signed its current state. Read it with `cyclegate review {status.id}`. Then withdraw "
            "it, or make it yours with `register --replace`."
        )


def shared_refs(project: Project) -> str:
    """Return the prefix of the refs that travel with the log, here and on the remote."""
    return f"refs/cyclegate-shared/{project.log.branch.removeprefix('cyclegate/')}/"


def trusted_keys(project: Project) -> tuple[Key, ...]:
    """Return the main branch's keys. A fetched cycle could name a branch with keys of its own."""
    return signatures.keys(project.rules(project.tip(project.home_branch)).policy)


def take_over(project: Project) -> bool:
    """Become the writer of a fetched log. Returns False if this clone wasn't following one."""
    if not project.log.is_followed():
        return False
    project.clear_locks()
    with project.log.exclusive():
        ledger, known = project.log.read(), provenance.read(project)
        if not (project.log.is_followed() and ledger.tip):
            return False
        shared = known.own and project.git.attempt("merge-base", known.own, ledger.tip).stdout
        own = (shared and project.log.place_of(shared.decode().strip())) or 0
        signed = endorsement(project)
        foreign = {
            status.id
            for status in ledger.everything()
            if (status.seq > own or status.id in known.foreign)
            and not is_endorsed(project, status, signed)
        }
        provenance.write(project, replace(known, foreign=frozenset(foreign)))
        moves = [
            refs.Move(f"refs/cyclegate/{status.id}/{oid}", oid)
            for status in ledger.unfinished()
            for oid in filter(None, history.look_up(project.git, sorted(status.objects)))
        ]
        moves.append(refs.Move(f"refs/heads/{project.log.branch}", ledger.tip, refs.ABSENT))
        refs.move(project.repo, moves, why="cyclegate: take over")
    return True


def require_own(project: Project, status: Status) -> None:
    """Raise unless this clone may run the cycle's commands."""
    is_in_doubt = project.log.is_followed() or provenance.is_foreign(project, status.id)
    if is_in_doubt and not is_endorsed(project, status, endorsement(project)):
        raise Unendorsed(status)


def endorsement(project: Project) -> Endorsement | None:
    """Return the endorsement that came with the log, if a key in the policy has signed it."""
    if parcel := trees.commit_at(project.git, f"{shared_refs(project)}drafts"):
        signed = parcels.read(project.git, parcel)
        if signatures.signer_of(signed, trusted_keys(project)):
            with suppress(BadInput):
                return requests.parse(signed.text, Endorsement)
    return None


def is_endorsed(project: Project, status: Status, signed: Endorsement | None) -> bool:
    """Whether an endorsement covers all of a cycle's events. A template has only a definition."""
    if signed is None or is_template(status):
        return has_endorsed_definition(status, signed)
    return status.id in signed.cycles and status.seq <= (project.log.place_of(signed.position) or 0)


def has_endorsed_definition(status: Status, signed: Endorsement | None) -> bool:
    return signed is not None and definition_of(status) in signed.definitions


def definition_of(status: Status) -> str:
    return requests.definition(template_of(status.id), status.registration)


def fork_warning(project: Project) -> str | None:
    """If this clone and the remote have each added to the log, return a warning that says so."""
    repo, branch = project.repo, project.log.branch
    if not (ours := repo.tip(branch)):
        return None
    # Any remote's copy is looked at first, because parsing the policy would slow `status`.
    query = (f"--no-merged={ours}", f"--no-contains={ours}", f"refs/remotes/*/{branch}")
    diverged = project.git.line("for-each-ref", "--format=%(objectname)", *query).split()
    if not diverged or project.log.fetched_tip() not in diverged:
        return None
    return (
        "The log has forked: this clone and another have both written to it, so it can't be "
        f"pushed. To follow the other, run `git branch -m {branch} {branch}-{ours[:8]}`, which "
        "keeps this clone's events for `log` and `audit`. Then sync, and repeat what is missing."
    )
