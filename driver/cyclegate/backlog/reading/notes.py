"""Reads a text file: one report, a task with front matter, or a checklist."""

import re
import tomllib
from pathlib import Path

import yaml

from cyclegate.backlog.reading.checklists import read_checklist
from cyclegate.backlog.reading.exports import why_closed
from cyclegate.backlog.reading.items import Item, LeftOut, NotABacklog, Report
from cyclegate.backlog.titles import find_title

_FRONT_MATTER = re.compile(r"\s*(---|\+\+\+)[ \t]*\n(.*?)\n\1[ \t]*(\n|\Z)", re.DOTALL)
_FIELD = re.compile(r"^([\w-]+) *[:=](.*)", re.MULTILINE)


def read_note(text: str, path: Path) -> list[Item]:
    fields, body = _split(text)
    if why := why_closed(fields):
        return [LeftOut(str(path), why)]
    # A task with a status of its own is one item, and its boxes are its acceptance criteria.
    is_task = bool(fields.keys() & {"status", "state", "id"})
    if not is_task and (items := read_checklist(body, path)) is not None:
        return items
    text = without_front_matter(text)
    if not text.strip():
        raise NotABacklog("it is empty. Describe the problem in it, or remove it")
    # The id is in the commit too, so it never comes from the body.
    name = (find_title(text) or "report") if str(path) == "-" else path.stem
    return [Report(name, text)]


def without_front_matter(text: str) -> str:
    """Keep only a task's title and body. Its other fields name people, and keep changing."""
    fields, body = _split(text)
    if isinstance(title := fields.get("title"), str) and title.strip():
        return f"# {title.strip()}\n\n{body.strip()}"
    return body


def _split(text: str) -> tuple[dict[str, object], str]:
    """Return a text's front matter, in YAML or TOML, and the rest of it."""
    match = _FRONT_MATTER.match(text)
    if not match:
        return {}, text
    try:
        if match[1] == "+++":
            fields = tomllib.loads(match[2])
        else:
            fields = yaml.load(match[2], yaml.BaseLoader)  # This loader builds only plain data.
    except (ValueError, yaml.YAMLError, RecursionError):
        # People write `title: Login: it fails`, which isn't valid.
        fields = {key: value.strip("\"' ") for key, value in _FIELD.findall(match[2])}
    if not (fields and isinstance(fields, dict)):
        return {}, text  # The lines were only rules, with prose between them.
    return {str(key).lower(): value for key, value in fields.items()}, text[match.end() :]
