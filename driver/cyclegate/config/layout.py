"""Where the driver's files are in a repository."""

import re
from typing import NamedTuple

from cyclegate.config import limits
from cyclegate.config.patterns import composed
from cyclegate.errors import BadInput


class Layout(NamedTuple):
    root: str
    """Empty, or a folder with its slash."""

    @property
    def gates(self) -> str:
        return f"{self.root}gates"

    @property
    def policy(self) -> str:
        return f"{self.gates}/policy.toml"

    @property
    def cycles(self) -> str:
        return f"{self.root}cycles"

    @property
    def adjudications(self) -> str:
        return f"{self.root}knowledge/adjudications.json"

    def cycle(self, cycle_id: str) -> str:
        """The instances of a recurring cycle share its file."""
        return f"{self.cycles}/{cycle_id.partition('@')[0]}.toml"

    def record(self, cycle_id: str) -> str:
        return f"{self.root}artifacts/{cycle_id}/record.json"


LAYOUTS = (Layout(".cyclegate/"), Layout(""))
"""In the order in which a policy is looked for."""


def clean_id(text: str) -> str:
    """An id is a file's name and part of a ref's, and is typed in a shell."""
    name = composed(text)
    valid = re.fullmatch(r"[^\W_][\w.-]*", name) and not re.search(r"\.\.|\.lock$|\.$", name)
    if not valid or len(name.encode()) > limits.ID_LENGTH:
        raise BadInput(
            f"{text!r} can't be a cycle's id. Use up to {limits.ID_LENGTH} letters, digits, "
            "'-', '_' and '.', starting with a letter or digit, as in 'expire-on-read'."
        )
    return name
