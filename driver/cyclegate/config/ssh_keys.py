"""What an approver signs, and the public keys that a policy lists."""

import base64
import hashlib
import re
import textwrap
from typing import NamedTuple

from cyclegate.errors import BadInput

NAMESPACE = "cyclegate-approval"
"""So that no signature made for a commit or a file can pass as an approval."""

_BEGIN, _END = "-----BEGIN SSH SIGNATURE-----", "-----END SSH SIGNATURE-----"
_FIELDS = {
    "ssh-ed25519": 2,
    "ssh-rsa": 3,
    **{f"ecdsa-sha2-nistp{bits}": 3 for bits in (256, 384, 521)},
    "sk-ssh-ed25519@openssh.com": 3,
    "sk-ecdsa-sha2-nistp256@openssh.com": 4,
}
"""Each kind of key, and how many fields it has on the wire."""


def statement(cycle_id: str, digest: str) -> bytes:
    return f"approve {cycle_id} {digest}\n".encode()


def armoured(text: str) -> str:
    """The signature in a text, as ssh-keygen wrote it before a mail or an editor reflowed it."""
    found = re.search(rf"{_BEGIN}([A-Za-z0-9+/=\s]+){_END}", text)
    if not found:
        raise BadInput(f"That isn't an SSH signature: it must run from {_BEGIN} to {_END}.")
    return "\n".join([_BEGIN, *textwrap.wrap("".join(found[1].split()), 70), _END, ""])


class Key(NamedTuple):
    kind: str
    blob: bytes

    def __str__(self) -> str:
        return f"{self.kind} {base64.b64encode(self.blob).decode()}"

    @property
    def fingerprint(self) -> str:
        """As ``ssh-keygen -l`` prints it."""
        return "SHA256:" + base64.b64encode(hashlib.sha256(self.blob).digest()).decode().rstrip("=")


def parse_key(line: str) -> Key:
    """One line of a ``.pub`` file. Raises ValueError, which never quotes what may be a secret."""
    if "PRIVATE KEY" in line:
        raise ValueError("it is a private key. Replace that key, and give the new one's .pub file")
    kind, encoded, *_ = (*line.split(), "", "")
    if kind not in _FIELDS:
        if any(word in _FIELDS for word in line.split()):
            raise ValueError("options and names before a key would have no effect. Remove them")
        raise ValueError(
            "it isn't an SSH public key. Paste the line of a .pub file: 'ssh-ed25519 …'"
        )
    try:
        blob = base64.b64decode(encoded, validate=True)
    except ValueError:
        blob = b""
    fields = _fields(blob)
    if len(fields) != _FIELDS[kind] or fields[0] != kind.encode() or len(line.splitlines()) > 1:
        raise ValueError("the key is cut short or damaged. Paste the one line of its .pub file")
    return Key(kind, blob)


def _fields(blob: bytes) -> list[bytes]:
    fields = []
    while blob:
        end = 4 + int.from_bytes(blob[:4])
        if end > len(blob):
            return []
        fields.append(blob[4:end])
        blob = blob[end:]
    return fields
