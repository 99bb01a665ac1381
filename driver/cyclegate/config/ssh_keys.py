"""Parse the SSH public keys in a policy, and define the message that an approver signs."""

import base64
import hashlib
import re
import textwrap
from typing import NamedTuple

from cyclegate.errors import BadInput

NAMESPACE = "cyclegate-approval"
"""The signature namespace. It stops a signature on a commit or file being used as an approval."""

_BEGIN, _END = "-----BEGIN SSH SIGNATURE-----", "-----END SSH SIGNATURE-----"
_FIELD_COUNTS = {
    "ssh-ed25519": 2,
    "ssh-rsa": 3,
    **{f"ecdsa-sha2-nistp{bits}": 3 for bits in (256, 384, 521)},
    "sk-ssh-ed25519@openssh.com": 3,
    "sk-ecdsa-sha2-nistp256@openssh.com": 4,
}
"""The number of fields in each key type's wire format."""


def statement(cycle_id: str, digest: str) -> bytes:
    """Return the message that is signed to approve a draft."""
    return f"approve {cycle_id} {digest}\n".encode()


def armoured(text: str) -> str:
    """Extract the SSH signature from a text, undoing any rewrapping by a mailer or an editor."""
    found = re.search(rf"{_BEGIN}([A-Za-z0-9+/=\s]+){_END}", text)
    if not found:
        raise BadInput(f"That isn't an SSH signature: it must run from {_BEGIN} to {_END}.")
    return "\n".join([_BEGIN, *textwrap.wrap("".join(found[1].split()), 70), _END, ""])


class Key(NamedTuple):
    """An SSH public key."""

    kind: str
    blob: bytes

    def __str__(self) -> str:
        return f"{self.kind} {base64.b64encode(self.blob).decode()}"

    @property
    def fingerprint(self) -> str:
        """The fingerprint, as ``ssh-keygen -l`` prints it."""
        return "SHA256:" + base64.b64encode(hashlib.sha256(self.blob).digest()).decode().rstrip("=")


def parse_key(line: str) -> Key:
    """Parse one line of a ``.pub`` file.

    Raises ValueError. The message never quotes the line, which may be a secret.
    """
    if "PRIVATE KEY" in line:
        raise ValueError("it is a private key. Replace that key, and give the new one's .pub file")
    kind, encoded, *_ = (*line.split(), "", "")
    if kind not in _FIELD_COUNTS:
        if any(word in _FIELD_COUNTS for word in line.split()):
            raise ValueError("options and names before a key would have no effect. Remove them")
        raise ValueError(
            "it isn't an SSH public key. Paste the line of a .pub file: 'ssh-ed25519 …'"
        )
    try:
        blob = base64.b64decode(encoded, validate=True)
    except ValueError:
        blob = b""
    fields = _wire_fields(blob)
    if (
        len(fields) != _FIELD_COUNTS[kind]
        or fields[0] != kind.encode()
        or len(line.splitlines()) > 1
    ):
        raise ValueError("the key is cut short or damaged. Paste the one line of its .pub file")
    return Key(kind, blob)


def _wire_fields(blob: bytes) -> list[bytes]:
    """Split a key into its length-prefixed fields. A truncated key has none."""
    fields = []
    while blob:
        end = 4 + int.from_bytes(blob[:4])
        if end > len(blob):
            return []
        fields.append(blob[4:end])
        blob = blob[end:]
    return fields
