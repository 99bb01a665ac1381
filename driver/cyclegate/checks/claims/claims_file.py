"""Find, parse and validate the claims file: a JSON list that people write and cycles add to."""

import datetime
import json
import os
import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails

from cyclegate.checks.claims.text_search import contains_wording
from cyclegate.checks.tables import quoted
from cyclegate.config import limits
from cyclegate.config.formats import require_known
from cyclegate.config.layout import LAYOUTS
from cyclegate.errors import BadInput
from cyclegate.files import read_text
from cyclegate.text import one_line, unix_lines

_DEFAULT_PATHS = [f"{layout.root}knowledge/claims.json" for layout in LAYOUTS]


def is_url(place: str) -> bool:
    return place.lower().startswith(("http://", "https://"))


def _validate_path(path: str) -> str:
    file = path.partition("::")[0]
    if re.search(r"^/|^[A-Za-z]:[/\\]|(^|/)\.\.(/|$)|://", file) or "\0" in path:
        raise ValueError("must be a path from the top of the project, and stay inside it")
    return path


def _validate_commit_id(name: str) -> str:
    if not re.fullmatch("[0-9a-f]{7,64}", name):
        raise ValueError("must be a commit's id, of 7 or more hex digits; a branch or tag can move")
    return name


def _validate_wording(text: str) -> str:
    if not any(map(str.isalnum, text)):
        raise ValueError("must have a word or a number")
    return text


Line = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Wording = Annotated[Line, AfterValidator(_validate_wording)]
Hex = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True)]
ProjectPath = Annotated[Line, AfterValidator(_validate_path)]
PathOrUrl = Annotated[
    Line, AfterValidator(lambda place: place if is_url(place) else _validate_path(place))
]


class _StrictModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Evidence(_StrictModel):
    """One piece of evidence: a file with its digest, a commit, or a test."""

    path: ProjectPath | None = None
    sha256: Hex | None = None
    commit: Annotated[Hex, AfterValidator(_validate_commit_id)] | None = None
    test: ProjectPath | None = None

    @model_validator(mode="after")
    def _check_one_kind(self) -> Self:
        if [self.path, self.commit, self.test].count(None) != 2 or (self.sha256 and not self.path):
            raise ValueError(
                "must have just one of `path` (with its `sha256`), `commit` and `test`"
            )
        return self


class Correction(_StrictModel):
    """A dated record of what a claim used to say."""

    date: Annotated[
        datetime.date, BeforeValidator(lambda day: datetime.date.fromisoformat(f"{day}"))
    ]
    old_text: Wording
    old_figure: Wording | None = None
    conclusion_stands: bool
    note: Wording | None = None


class Claim(_StrictModel):
    """A statement that the project makes, with its evidence and the pages that state it."""

    format: Literal[1] = 1
    id: Annotated[Line, Field(coerce_numbers_to_str=True)]
    text: Wording
    figure: Wording | None = None
    """If set, pages must contain only this part of the text, and may word the rest freely."""
    status: Literal["standing", "narrowed", "superseded", "withdrawn"] = "standing"
    superseded_by: Line | None = None
    evidence: tuple[Evidence, ...] = ()
    stated_in: tuple[PathOrUrl, ...] = ()
    corrections: tuple[Correction, ...] = ()

    @model_validator(mode="after")
    def _check_figure(self) -> Self:
        if self.figure and not contains_wording(self.text, self.figure):
            raise ValueError(f"has the figure {quoted(self.figure)}, which isn't in its text")
        return self

    @property
    def current(self) -> bool:
        """Whether the project still makes this claim."""
        return self.status in ("standing", "narrowed")


_NESTED_MODELS: dict[object, type[BaseModel]] = {"evidence": Evidence, "corrections": Correction}


def read_claims(text: str, name: str) -> list[Claim]:
    """Parse a claims file. Raises BadInput, naming the first claim that is invalid."""
    try:
        entries = json.loads(unix_lines(text), object_pairs_hook=_reject_duplicate_keys)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{name} can't be read as JSON: {error}. Fix its syntax.") from None
    if not isinstance(entries, list):
        raise BadInput(f"{name} is refused: it must be a list of claims. Put [ and ] around them.")
    claims = [_parse_claim(entry, number, name) for number, entry in enumerate(entries, 1)]
    for claim_id, times in Counter(claim.id for claim in claims).items():
        if times > 1:
            raise BadInput(f"{name} is refused: {times} claims have the id {quoted(claim_id)}.")
    return claims


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, times in Counter(key for key, _ in pairs).items():
        if times > 1:
            raise ValueError(f"an object has the key {quoted(key)} twice")
    return dict(pairs)


def _parse_claim(entry: object, number: int, name: str) -> Claim:
    if not isinstance(entry, dict):
        raise BadInput(f"{name} is refused: claim {number} must be an object with `id` and `text`.")
    which = f"claim {number}" + (f" ({quoted(str(entry['id']))})" if "id" in entry else "")
    require_known(entry.get("format"), f"{name}: {which}")
    try:
        return Claim.model_validate(entry)
    except ValidationError as error:
        causes = "; ".join(map(_describe_error, error.errors()[:5]))
        raise BadInput(f"{name} is refused at {which}: {causes}.") from None


def _describe_error(error: ErrorDetails) -> str:
    place = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in error["loc"])
    subject = f"`{one_line(place[1:])}`" if place else "it"
    match error["type"]:
        case "missing":
            return f"{subject} is missing"
        case "extra_forbidden":
            known = _NESTED_MODELS.get(error["loc"][0], Claim).model_fields
            return f"{subject} isn't a key; the keys are {', '.join(known)}"
        case "tuple_type":
            return f"{subject} must be a list"
        case "model_type":
            return f"{subject} must be an object"
        case "value_error" if error["loc"][-1:] == ("date",):
            return f"{subject} must be a date such as 2026-03-31"
    return f"{subject} {re.sub('^(Value error,|Input|String) ', '', error['msg'])}"


def load_claims(file: Path | None) -> tuple[Path, list[Claim]]:
    """Return the project's root, which the claims' paths are relative to, and the claims."""
    file = file or find_claims_file()
    claims = read_claims(read_text(file, limits.TEXT_BYTES), os.path.relpath(file))
    return _project_root(file), claims


def find_claims_file() -> Path:
    for folder in (Path.cwd(), *Path.cwd().parents):
        files = [folder / place for place in _DEFAULT_PATHS if (folder / place).exists()]
        if len(files) > 1:
            raise BadInput(f"There are two claims files, {' and '.join(_DEFAULT_PATHS)}. Name one.")
        if files:
            return files[0]
        if (folder / ".git").exists():
            break
    raise BadInput(
        f"There is no {_DEFAULT_PATHS[1]}, here or under .cyclegate/. "
        "Name a file, or start one with: "
        '[{"id": "speed", "text": "It takes 4 ms.", "evidence": [{"path": "bench.csv"}]}]'
    )


def _project_root(file: Path) -> Path:
    folder = Path(os.path.abspath(file)).parent
    if folder.name != "knowledge":
        return Path.cwd()
    return folder.parent.parent if folder.parent.name == ".cyclegate" else folder.parent
