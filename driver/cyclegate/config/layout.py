"""Where cyclegate's files are in a repository, and which cycle ids are valid."""

import re

from msgspec import Struct

from cyclegate.config import limits
from cyclegate.config.patterns import composed
from cyclegate.errors import BadInput


class Layout(Struct, frozen=True):
    """The paths of cyclegate's files, relative to the top of the repository."""

    root: str
    """The prefix of every path: empty, or a folder name with a trailing slash."""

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
        """Return the path of a cycle's file. All instances of a recurring cycle share one."""
        return f"{self.cycles}/{cycle_id.partition('@')[0]}.toml"

    def record(self, cycle_id: str) -> str:
        return f"{self.root}artifacts/{cycle_id}/record.json"


LAYOUTS = (Layout(".cyclegate/"), Layout(""))
"""The supported layouts, in the order in which they are searched for a policy."""


def clean_id(text: str) -> str:
    """Normalise a cycle id, or raise BadInput. It must suit a file name, a ref and a shell."""
    name = composed(text)
    valid = re.fullmatch(r"[^\W_][\w.-]*", name) and not re.search(r"\.\.|\.lock$|\.$", name)
    if not valid or len(name.encode()) > limits.ID_LENGTH:
        raise BadInput(
            f"{text!r} can't be a cycle's id. Use up to {limits.ID_LENGTH} letters, digits, "
            "'-', '_' and '.', starting with a letter or digit, as in 'expire-on-read'."
        )
    return name
