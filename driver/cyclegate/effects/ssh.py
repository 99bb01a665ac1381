"""Signing and verifying with OpenSSH's own programs."""

import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from cyclegate.core.errors import SetupError
from cyclegate.core.signatures import NAMESPACE, Key, parse_key


def sign(key: Path | Key, statement: bytes) -> str:
    """With a key's file, or with a key that the agent holds. It may ask for a passphrase."""
    with tempfile.TemporaryDirectory() as folder:
        file = key if isinstance(key, Path) else Path(folder, "key.pub")
        if isinstance(key, Key):
            file.write_text(f"{key}\n")
        done = _keygen("-Y", "sign", "-n", NAMESPACE, "-f", file, stdin=statement)
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2].rstrip(".")
        raise SetupError(
            f"The approval couldn't be signed: {cause}. "
            "Load the key with `ssh-add`, or name another with --key."
        )
    return done.stdout.decode()


def signer(keys: Sequence[Key], statement: bytes, signature: str) -> Key | None:
    """The one among these keys that made the signature."""
    with tempfile.TemporaryDirectory() as folder:
        allowed, file = Path(folder, "allowed"), Path(folder, "signature")
        allowed.write_text("".join(f"approver {key}\n" for key in keys))
        file.write_bytes(signature.encode(errors="replace"))
        options = ("-n", NAMESPACE, "-I", "approver", "-f", allowed, "-s", file)
        done = _keygen("-Y", "verify", *options, stdin=statement)
    said = done.stdout.decode(errors="replace").split() if done.returncode == 0 else []
    return next((key for key in keys if key.fingerprint in said), None)


def agent_keys() -> list[Key]:
    try:
        done = subprocess.run(["ssh-add", "-L"], stdin=subprocess.DEVNULL, capture_output=True)
    except FileNotFoundError:
        return []
    keys = []
    for line in done.stdout.decode(errors="replace").splitlines():
        with suppress(ValueError):  # A certificate, or word that the agent is empty.
            keys.append(parse_key(line))
    return keys


def _keygen(*args: str | Path, stdin: bytes) -> "subprocess.CompletedProcess[bytes]":
    try:
        return subprocess.run(["ssh-keygen", *args], input=stdin, capture_output=True)
    except FileNotFoundError:
        raise SetupError(
            "ssh-keygen is missing, and the policy's [approvals] need it. Install OpenSSH."
        ) from None
