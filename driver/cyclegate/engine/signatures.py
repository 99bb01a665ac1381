"""Signs and verifies approvals, using OpenSSH's ``ssh-keygen`` and ``ssh-add``.

If the policy lists keys, an approval counts only when one of them has signed it.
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
from cyclegate.trust import requests
from cyclegate.trust.requests import Signed

if TYPE_CHECKING:
    from cyclegate.config.policy import Policy


class Unsigned(Refused):
    """The policy requires a signature, and the approval has no valid one."""

    code = "bad-signature"


def _sign(key: Path | Key, text: bytes) -> str:
    """Sign with a key file, or with a key in the SSH agent. This may prompt for a passphrase."""
    with tempfile.TemporaryDirectory() as folder:
        file = key if isinstance(key, Path) else Path(folder, "key.pub")
        if isinstance(key, Key):
            file.write_text(f"{key}\n")
        done = _keygen("-Y", "sign", "-n", NAMESPACE, "-f", file, stdin=text)
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2].rstrip(".")
        raise SetupError(
            f"The approval couldn't be signed: {cause}. "
            "Load the key with `ssh-add`, or name another with --key."
        )
    return done.stdout.decode()


def _signing_key(listed: Sequence[Key], text: bytes, signature: str) -> Key | None:
    """Return the key that made the signature, or None if it is none of these."""
    with tempfile.TemporaryDirectory() as folder:
        allowed, file = Path(folder, "allowed"), Path(folder, "signature")
        allowed.write_text("".join(f"approver {key}\n" for key in listed))
        file.write_bytes(signature.encode(errors="replace"))
        options = ("-n", NAMESPACE, "-I", "approver", "-f", allowed, "-s", file)
        done = _keygen("-Y", "verify", *options, stdin=text)
    output_words = done.stdout.decode(errors="replace").split() if done.returncode == 0 else []
    return next((key for key in listed if key.fingerprint in output_words), None)


def _agent_keys() -> list[Key]:
    """Return the public keys that the SSH agent holds."""
    try:
        done = subprocess.run(["ssh-add", "-L"], stdin=subprocess.DEVNULL, capture_output=True)
    except FileNotFoundError:
        return []
    keys = []
    for line in done.stdout.decode(errors="replace").splitlines():
        with suppress(ValueError):  # Skip certificates and the "no identities" message.
            keys.append(parse_key(line))
    return keys


def _keygen(*args: str | Path, stdin: bytes) -> "subprocess.CompletedProcess[bytes]":
    try:
        return subprocess.run(["ssh-keygen", *args], input=stdin, capture_output=True)
    except FileNotFoundError:
        raise SetupError(
            "ssh-keygen is missing, and the policy's [approvals] need it. Install OpenSSH."
        ) from None


def keys(policy: "Policy") -> tuple[Key, ...]:
    """Return the keys that the policy allows to approve."""
    return tuple(map(parse_key, policy.approvals.keys))


def signer(cycle_id: str, approval: ev.Approval, listed: Sequence[Key]) -> Key | None:
    """Return the listed key that signed this approval, if any."""
    if approval.signature is None:
        return None
    if approval.request is None:
        return _signing_key(listed, statement(cycle_id, approval.digest), approval.signature)
    claimed = {"digest": approval.digest, "name": approval.name, "email": approval.email}
    if not requests.says(approval.request, verb="approve", cycle=cycle_id, **claimed):
        return None
    return signer_of(Signed(approval.request, approval.signature), listed)


def signer_of(signed: Signed, listed: Sequence[Key]) -> Key | None:
    """Return the listed key that signed a request or an endorsement, if any."""
    return _signing_key(listed, f"{signed.text}\n".encode(errors="replace"), signed.signature)


def sign_text(
    repo: Repository, listed: Sequence[Key], text: str, key: Path | None = None
) -> Signed:
    """Sign a request or an endorsement with ``key``, or else with the user's own."""
    if not listed:
        raise Unsigned(
            "Nothing was signed: another clone writes the log, and takes only decisions that a "
            "key in [approvals] keys has signed. Add your key to the policy."
        )
    if chosen := _chosen_key(repo, listed, key):
        result = Signed(text, _sign(chosen, f"{text}\n".encode()))
        if signer_of(result, listed):
            return result
    raise Unsigned(
        "Nothing was signed: it needs a key that the policy lists. Load yours with `ssh-add`, "
        "or run `git config user.signingkey FILE`."
    )


def flaw(approval: ev.Approval) -> str:
    """Explain why ``signer`` found no key for an approval."""
    if approval.signature is None:
        return "the policy lists keys, and the approval isn't signed"
    return "the signature isn't over this cycle and digest by a key that the policy lists"


def is_signed(cycle_id: str, approval: ev.Approval, policy: "Policy") -> bool:
    """Return whether the approval satisfies the policy. With no keys listed, any approval does."""
    return not policy.approvals.keys or signer(cycle_id, approval, keys(policy)) is not None


def require_signed(project: Project, status: Status) -> None:
    """Check the signature again before landing, as the policy's keys may have changed.

    In the queue, a cycle's base may be ahead of the target branch's tip. The approval must satisfy
    the policy at both commits.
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
    """Return the approval with the signature that the policy requires, if it requires one.

    Uses ``signature`` if given, and otherwise signs with ``key`` or with the user's own key.
    Raises Unsigned if the result isn't valid, and BadInput if the options don't fit the policy.
    """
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
        signature = _sign_as_user(repo, policy, cycle_id, approval.digest, key)
    approval = replace(approval, signature=armoured(signature))
    if not is_signed(cycle_id, approval, policy):
        words = statement(cycle_id, approval.digest).decode().strip()
        raise Unsigned(
            f"{cycle_id} wasn't approved: {flaw(approval)}. Name such a key with --key, "
            f"or run `echo {words} | ssh-keygen -Y sign -n {NAMESPACE} -f KEY` where it is."
        )
    return approval


def _sign_as_user(
    repo: Repository, policy: "Policy", cycle_id: str, digest: str, key: Path | None
) -> str:
    chosen = _chosen_key(repo, keys(policy), key)
    if chosen is None:
        raise Unsigned(
            f"{cycle_id} wasn't approved: the policy asks for a signature, and neither git's "
            "user.signingkey nor the SSH agent has a key that it lists. Name one with --key."
        )
    return _sign(chosen, statement(cycle_id, digest))


def _chosen_key(repo: Repository, listed: Sequence[Key], key: Path | None) -> Path | Key | None:
    if key and not key.is_file():
        raise BadInput(f"--key: {key} isn't a file. Name an SSH key, or its .pub file.")
    return key.absolute() if key else own_key(repo, listed)


def own_key(repo: Repository, listed: Sequence[Key]) -> Path | Key | None:
    """Return git's signing key, unless it is known not to be listed; else a listed agent key."""
    setting = repo.config.get("user.signingkey", "")
    if (literal := _parse_public_key(setting.removeprefix("key::"))) in listed:
        return literal
    file = repo.root / os.path.expanduser(setting)
    if os.path.isfile(file):
        public = Path(f"{str(file).removesuffix('.pub')}.pub")
        if not public.is_file() or _parse_public_key(public.read_text(errors="replace")) in listed:
            return file
    return next((key for key in _agent_keys() if key in listed), None)


def _parse_public_key(text: str) -> Key | None:
    try:
        return parse_key(text.strip())
    except ValueError:
        return None
