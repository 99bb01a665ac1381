"""Signed approvals: where the policy lists keys, a yes counts only from one of them.

Signing and verifying with OpenSSH's own programs.
"""

import os
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from cyclegate.config.ssh_keys import NAMESPACE, Key, armoured, parse_key, statement
from cyclegate.engine.project import Project
from cyclegate.errors import BadInput, Refused, SetupError
from cyclegate.git.repository import Repository
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.status import Status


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


def signing_key(keys: Sequence[Key], statement: bytes, signature: str) -> Key | None:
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


if TYPE_CHECKING:
    from cyclegate.config.policy import Policy


class Unsigned(Refused):
    code = "bad-signature"


def keys(policy: "Policy") -> tuple[Key, ...]:
    return tuple(map(parse_key, policy.approvals.keys))


def signer(cycle_id: str, approval: ev.Approval, listed: Sequence[Key]) -> Key | None:
    signature = approval.signature
    return (
        signing_key(listed, statement(cycle_id, approval.digest), signature) if signature else None
    )


def flaw(approval: ev.Approval) -> str:
    """Why an approval has no signer."""
    if approval.signature is None:
        return "the policy lists keys, and the approval isn't signed"
    return "the signature isn't over this cycle and digest by a key that the policy lists"


def is_signed(cycle_id: str, approval: ev.Approval, policy: "Policy") -> bool:
    """Whether the approval has all the signature that this policy asks for."""
    return not policy.approvals.keys or signer(cycle_id, approval, keys(policy)) is not None


def require_signed(project: Project, status: Status) -> None:
    """Before a landing: the policy may have gained or lost keys since the approval was logged.

    A landing on a new branch may stand on an older commit than the tip, and must satisfy both.
    """
    assert status.approval and status.base
    for commit in {status.base, project.tip(status.branch)}:
        if not is_signed(status.id, status.approval, project.rules(commit).policy):
            raise Unsigned(
                f"The approval no longer counts: {flaw(status.approval)}. "
                f"Run `cyclegate approve {status.id}` again."
            )


def signed(
    repo: Repository,
    policy: "Policy",
    cycle_id: str,
    approval: ev.Approval,
    key: Path | None,
    signature: str | None,
) -> ev.Approval:
    """The approval as the policy wants it. Raises unless the signature is one that counts."""
    given = (key is not None) + (signature is not None)
    if given > 1:
        raise BadInput("Give only one of --key and --signature.", code="usage")
    if not policy.approvals.keys:
        if given:
            raise BadInput(
                f"{cycle_id} wasn't approved: the policy lists no key to check a signature "
                "against. Add yours to [approvals] keys and commit it, or approve without one."
            )
        return approval
    if signature is None:
        signature = _sign(repo, policy, cycle_id, approval.digest, key)
    approval = replace(approval, signature=armoured(signature))
    if not is_signed(cycle_id, approval, policy):
        words = statement(cycle_id, approval.digest).decode().strip()
        raise Unsigned(
            f"{cycle_id} wasn't approved: {flaw(approval)}. Name such a key with --key, or run "
            f"`echo {words} | ssh-keygen -Y sign -n {NAMESPACE} -f KEY` where it is."
        )
    return approval


def _sign(repo: Repository, policy: "Policy", cycle_id: str, digest: str, key: Path | None) -> str:
    if key and not key.is_file():
        raise BadInput(f"--key: {key} isn't a file. Name an SSH key, or its .pub file.")
    chosen = key.absolute() if key else _own_key(repo, keys(policy))
    if chosen is None:
        raise Unsigned(
            f"{cycle_id} wasn't approved: the policy asks for a signature, and neither git's "
            "user.signingkey nor the SSH agent has a key that it lists. Name one with --key."
        )
    return sign(chosen, statement(cycle_id, digest))


def _own_key(repo: Repository, listed: Sequence[Key]) -> Path | Key | None:
    """Git's signing key, unless it is plainly another; else a listed one that the agent holds."""
    setting = repo.config.get("user.signingkey", "")
    if (literal := _public(setting.removeprefix("key::"))) in listed:
        return literal
    file = repo.root / os.path.expanduser(setting)
    if os.path.isfile(file):
        public = Path(f"{str(file).removesuffix('.pub')}.pub")
        if not public.is_file() or _public(public.read_text(errors="replace")) in listed:
            return file
    return next((key for key in agent_keys() if key in listed), None)


def _public(text: str) -> Key | None:
    try:
        return parse_key(text.strip())
    except ValueError:
        return None
