"""The claims file: a JSON list that people write and cycles add to."""

import datetime
import json
import re
from collections import Counter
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

from cyclegate.checks.claims.wording import states
from cyclegate.checks.tables import quoted
from cyclegate.config.formats import require_known
from cyclegate.errors import BadInput
from cyclegate.text import one_line, unix_lines


def is_url(place: str) -> bool:
    return place.lower().startswith(("http://", "https://"))


def _inside(path: str) -> str:
    file = path.partition("::")[0]
    if re.search(r"^/|^[A-Za-z]:[/\\]|(^|/)\.\.(/|$)|://", file) or "\0" in path:
        raise ValueError("must be a path from the top of the project, and stay inside it")
    return path


def _commit_id(name: str) -> str:
    if not re.fullmatch("[0-9a-f]{7,64}", name):
        raise ValueError("must be a commit's id, of 7 or more hex digits; a branch or tag can move")
    return name


def _worded(text: str) -> str:
    if not any(map(str.isalnum, text)):
        raise ValueError("must have a word or a number")
    return text


Line = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Wording = Annotated[Line, AfterValidator(_worded)]
Hex = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True)]
Inside = Annotated[Line, AfterValidator(_inside)]
Place = Annotated[Line, AfterValidator(lambda place: place if is_url(place) else _inside(place))]


class _Written(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Evidence(_Written):
    """One of: a file with its digest, a commit, a test."""

    path: Inside | None = None
    sha256: Hex | None = None
    commit: Annotated[Hex, AfterValidator(_commit_id)] | None = None
    test: Inside | None = None

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        if [self.path, self.commit, self.test].count(None) != 2 or (self.sha256 and not self.path):
            raise ValueError(
                "must have just one of `path` (with its `sha256`), `commit` and `test`"
            )
        return self


class Correction(_Written):
    date: Annotated[
        datetime.date, BeforeValidator(lambda day: datetime.date.fromisoformat(f"{day}"))
    ]
    old_text: Wording
    old_figure: Wording | None = None
    conclusion_stands: bool
    note: Wording | None = None


class Claim(_Written):
    format: Literal[1] = 1
    id: Annotated[Line, Field(coerce_numbers_to_str=True)]
    text: Wording
    figure: Wording | None = None
    """The part of the text that a page must carry, where pages may word the rest as they like."""
    status: Literal["standing", "narrowed", "superseded", "withdrawn"] = "standing"
    superseded_by: Line | None = None
    evidence: tuple[Evidence, ...] = ()
    stated_in: tuple[Place, ...] = ()
    corrections: tuple[Correction, ...] = ()

    @model_validator(mode="after")
    def _figure_is_in_the_text(self) -> Self:
        if self.figure and not states(self.text, self.figure):
            raise ValueError(f"has the figure {quoted(self.figure)}, which its text doesn't give")
        return self

    @property
    def current(self) -> bool:
        return self.status in ("standing", "narrowed")


def read_claims(text: str, name: str) -> list[Claim]:
    try:
        entries = json.loads(unix_lines(text), object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{name} can't be read as JSON: {error}. Mend it.") from None
    if not isinstance(entries, list):
        raise BadInput(f"{name} is refused: it must be a list of claims. Put [ and ] around them.")
    claims = [_claim(entry, number, name) for number, entry in enumerate(entries, 1)]
    for claim_id, times in Counter(claim.id for claim in claims).items():
        if times > 1:
            raise BadInput(f"{name} is refused: {times} claims have the id {quoted(claim_id)}.")
    return claims


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, times in Counter(key for key, _ in pairs).items():
        if times > 1:
            raise ValueError(f"an object has the key {quoted(key)} twice")
    return dict(pairs)


def _claim(entry: object, number: int, name: str) -> Claim:
    if not isinstance(entry, dict):
        raise BadInput(f"{name} is refused: claim {number} must be an object with `id` and `text`.")
    which = f"claim {number}" + (f" ({quoted(str(entry['id']))})" if "id" in entry else "")
    require_known(entry.get("format"), f"{name}: {which}")
    try:
        return Claim.model_validate(entry)
    except ValidationError as error:
        causes = "; ".join(map(_cause, error.errors()[:5]))
        raise BadInput(f"{name} is refused at {which}: {causes}.") from None


def _cause(error: ErrorDetails) -> str:
    place = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in error["loc"])
    subject = f"`{one_line(place[1:])}`" if place else "it"
    match error["type"]:
        case "missing":
            return f"{subject} is missing"
        case "extra_forbidden":
            holders: dict[object, type[BaseModel]] = {
                "evidence": Evidence,
                "corrections": Correction,
            }
            known = holders.get(error["loc"][0], Claim).model_fields
            return f"{subject} isn't a key; the keys are {', '.join(known)}"
        case "tuple_type":
            return f"{subject} must be a list"
        case "model_type":
            return f"{subject} must be an object"
        case "value_error" if error["loc"][-1:] == ("date",):
            return f"{subject} must be a date such as 2026-03-31"
    return f"{subject} {re.sub('^(Value error,|Input|String) ', '', error['msg'])}"
