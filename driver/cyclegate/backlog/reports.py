"""``cyclegate add``: turns bug reports into cycles.

Anybody can write a report, so it only ever becomes a cycle's title and goal. The paths, the command
and the agent all come from the policy's ``[backlog]``.
"""

import itertools
import os
import re
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from cyclegate.backlog import registration
from cyclegate.backlog.titles import find_title
from cyclegate.config import limits
from cyclegate.config.layout import clean_id
from cyclegate.config.patterns import composed
from cyclegate.config.policy import Backlog
from cyclegate.engine.project import Project, cycle_of
from cyclegate.errors import BadInput
from cyclegate.files import read_text
from cyclegate.lifecycle.status import Status
from cyclegate.text import escape_controls, unix_lines, well_formed

_SUFFIXES = (".md", ".markdown", ".txt", ".text", ".rst", "")
_TITLE_LENGTH = 72
_NAME_LENGTH = 48


class Report(NamedTuple):
    name: str
    """What to name the cycle after. It needn't be a valid id."""
    text: str
    title: str | None = None
    """By default it is taken from the text."""


class Added(NamedTuple):
    status: Status
    is_new: bool
    """False if the same report already had this cycle."""


def read(arguments: Sequence[str]) -> list[Report]:
    """Read reports from files and folders. An argument of several words may be a report itself."""
    return [report for argument in arguments for report in _reports_in(argument)]


def _reports_in(argument: str) -> list[Report]:
    if os.path.isdir(argument):
        if files := sorted(_files_in(Path(argument))):
            return list(map(_from_file, files))
        raise BadInput(f"{argument} has no reports. Save them there as .md or .txt files.")
    if os.path.lexists(argument) or not _is_sentence(argument):
        return [_from_file(Path(argument))]
    return [Report(find_title(argument) or "report", argument)]


def _is_sentence(argument: str) -> bool:
    """Distinguish a sentence from a mistyped path, which may have spaces too."""
    # Thai, Chinese and Japanese have no spaces between words.
    has_words = len(argument.split()) > 1 or bool(re.search(r"[\u0e00-\ud7ff]{4}", argument))
    in_folder = os.path.isdir(os.path.dirname(argument.partition(" ")[0]))
    is_file_name = argument.lower().endswith(_SUFFIXES[:-1])
    return has_words and not (is_file_name and (in_folder or len(argument.split()) < 4))


def _files_in(top: Path) -> Iterator[Path]:
    """Yield a folder's reports. A link is left out: it could lead to a private file."""
    for folder, folders, names in os.walk(top):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for path in (Path(folder, name) for name in names if not name.startswith(".")):
            if path.suffix.lower() in _SUFFIXES and path.is_file() and not path.is_symlink():
                yield path


def _from_file(path: Path) -> Report:
    text = read_text(path, limits.BUG_REPORT_BYTES)
    if not text.strip():
        raise BadInput(f"{path} is empty. Describe the problem in it, or remove it.")
    # The id is in the commit too, so it never comes from the body.
    name = (find_title(text) or "report") if str(path) == "-" else path.stem
    return Report(name, text)


def add(project: Project, reports: Sequence[Report], branch: str | None = None) -> list[Added]:
    """Register a cycle for each report that doesn't have one on this branch yet."""
    branch, tip = registration.target(project, branch)
    layout, policy = project.rules(tip)
    if policy.backlog is None:
        raise BadInput(
            f"Nothing was added, because {layout.policy} has no [backlog] on {branch}. "
            "Run `cyclegate init --agent NAME`, and commit what it writes."
        )
    for report in reports:
        if len(report.text) > limits.BUG_REPORT_BYTES:
            limit = f"{limits.BUG_REPORT_BYTES:,} bytes"
            raise BadInput(f"The report {_id_from(report.name)} is over {limit}. Shorten it.")
    cycles = (each for each in project.log.read().everything() if each.registration.reproduces)
    known = {
        _normalise(cycle_of(each.definition).goal): each for each in cycles if each.branch == branch
    }
    added = []
    for report in reports:
        text = unix_lines(well_formed(report.text)).replace("\0", "").strip()
        if is_new := (key := _normalise(text)) not in known:
            source = _cycle_file(project, report._replace(text=text), policy.backlog)
            known[key] = registration.register(project, source, branch)
        added.append(Added(known[key], is_new))
    return added


def _normalise(text: str) -> str:
    """Reduce a report to what stays the same when another editor saves it."""
    return " ".join(composed(text).split())


def _cycle_file(project: Project, report: Report, backlog: Backlog) -> registration.Source:
    name = _id_from(report.name)
    numbered = (f"{name}-{number}" for number in itertools.count(2))
    cycle_id = next(x for x in itertools.chain([name], numbered) if not project.log.ledger.get(x))
    heading = report.title or find_title(report.text) or ""
    title = " ".join(heading.split()).removesuffix(".") or name
    if len(title) > _TITLE_LENGTH:
        title = f"{textwrap.wrap(title, _TITLE_LENGTH - 3)[0]}..."
    tables: dict[str, registration.Keys] = {
        "": {"title": escape_controls(title), "goal": report.text, "allow": backlog.allow},
        "acceptance": {"run": backlog.run, "tests": backlog.tests},
        "build": {"agent": backlog.agent},
    }
    return registration.from_keys(cycle_id, tables)._replace(name=f"The report {cycle_id}")


def _id_from(name: str) -> str:
    """Use a name as it is if it is a valid id, and otherwise join its first words."""
    try:
        name = clean_id(name)
    except BadInput:
        words = " ".join(re.findall(r"[^\W_]+", composed(name).lower())) or "report"
        name = textwrap.wrap(words, _NAME_LENGTH)[0].replace(" ", "-")
    return name.encode()[: limits.ID_LENGTH - 10].decode(errors="ignore")  # Room for a number.
