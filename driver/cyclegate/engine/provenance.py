"""Records which of the log's cycles came from another clone. ``writer`` says how they get here."""

from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from cyclegate.config.formats import FORMAT, require_known
from cyclegate.engine.project import Project
from cyclegate.errors import SetupError
from cyclegate.files import write_atomically
from cyclegate.trust.changes import Oid


class Provenance(Struct, frozen=True):
    """What this clone knows about who wrote its log. It is kept in the git directory."""

    format: int = FORMAT
    own: Oid | None = None
    """The log's tip when this clone last wrote it."""
    foreign: frozenset[str] = frozenset()


def read(project: Project) -> Provenance:
    """Read the provenance. A damaged file is an error, since it may have listed foreign cycles."""
    try:
        known = msgspec.json.decode(_path(project).read_bytes(), type=Provenance)
    except FileNotFoundError:
        return Provenance()
    except (msgspec.MsgspecError, ValueError):
        raise SetupError(f"{_path(project)} is damaged. Continue in a fresh clone.") from None
    require_known(known.format, str(_path(project)))
    return known


def write(project: Project, known: Provenance) -> None:
    write_atomically(_path(project), msgspec.json.encode(known))


def note_own(project: Project, tip: Oid) -> None:
    """Remember how far the log is this clone's own, before it deletes its branch."""
    with project.log.exclusive():
        write(project, replace(read(project), own=tip))


def is_foreign(project: Project, cycle_id: str) -> bool:
    return cycle_id in read(project).foreign


def adopt(project: Project, cycle_id: str) -> None:
    """Treat a cycle as this clone's own from now on."""
    if is_foreign(project, cycle_id):
        with project.log.exclusive():
            known = read(project)
            write(project, replace(known, foreign=known.foreign - {cycle_id}))


def _path(project: Project) -> Path:
    return project.repo.locks / "provenance.json"
