"""The policy's ``[forge]`` table. docs/forge.md describes the keys."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, model_validator

from cyclegate.config.fields import Line, Many, Table


def _validate_remote(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise ValueError('it must be the name of a git remote, such as "origin", and not a URL')
    return name


def _validate_repository(value: str) -> str:
    if not re.fullmatch(r"(https?://)?[\w.:-]+(/[\w.-]+)+/?", value):
        raise ValueError(
            'it must be the repository\'s path, such as "team/shop", or the address of its web '
            "page, without a user name or a password"
        )
    return value


def _validate_login(login: str) -> str:
    if not re.fullmatch(r"@?[\w.-]+(\[bot\])?", login):
        raise ValueError(f'{login!r} isn\'t a login. Give one name for each person: ["ana", "bo"]')
    return login.removeprefix("@")


Remote = Annotated[Line, AfterValidator(_validate_remote)]


class Forge(Table):
    remote: Remote
    preset: Literal["gh", "glab", "tea"] | None = None
    repository: Annotated[Line, AfterValidator(_validate_repository)] | None = None
    """Where the repository is on its forge, if the remote's address doesn't tell."""
    log_remote: Remote | None = None
    """Where `sync --push` carries the log and the drafts. Without it, they stay on this machine."""
    maintainers: Many[Annotated[Line, AfterValidator(_validate_login)]] = ()
    """The people whose labels, commands and reviews count."""
    label: Line | None = None
    """`sync` adds the open issues that a maintainer has given this label."""
    approve: Literal["local", "review"] = "local"
    """With "review", the draft for a labelled issue is published, and approved on the forge."""

    @model_validator(mode="after")
    def _check_keys_that_need_others(self) -> Self:
        if self.approve == "review" and not self.label:
            raise ValueError('approve = "review" applies only to labelled issues. Add label')
        if self.label and not self.maintainers:
            raise ValueError("label counts only if a maintainer applies it. Add maintainers")
        if (self.maintainers or self.repository) and not self.preset:
            raise ValueError("maintainers and repository need the forge's API. Add preset")
        return self
