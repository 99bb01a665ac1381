import base64

import pytest

from cyclegate.config.parsing import parse
from cyclegate.config.policy import Approvals
from cyclegate.config.ssh_keys import armoured
from cyclegate.errors import BadInput

BLOB = base64.b64encode(b"\0\0\0\x0bssh-ed25519\0\0\0\x20" + bytes(range(32))).decode()


def keys(line):
    return parse(Approvals, f"keys = ['''{line}''']", "policy.toml").keys


def test_a_key_may_have_a_comment():
    assert keys(f" ssh-ed25519  {BLOB} my laptop\n") == (f"ssh-ed25519  {BLOB} my laptop",)


@pytest.mark.parametrize(
    "line",
    [
        "",
        "~/.ssh/id_ed25519.pub",
        f"ssh-ed25519 {BLOB[:-4]}",
        f"ssh-rsa {BLOB}",
        f"cert-authority ssh-ed25519 {BLOB}",
        f"ssh-ed25519 {BLOB}\nssh-ed25519 {BLOB}",
        f"-----BEGIN OPENSSH PRIVATE KEY-----\n{BLOB}",
    ],
)
def test_a_line_that_is_no_key_is_named_and_not_quoted(line):
    with pytest.raises(BadInput, match=r"policy.toml: keys\[0\]") as fault:
        keys(line)
    assert BLOB[:20] not in fault.value.message


def test_a_signature_survives_a_mail():
    lines = ["-----BEGIN SSH SIGNATURE-----", "A" * 70, "BB==", "-----END SSH SIGNATURE-----", ""]
    assert armoured("Here:\r\n" + "\r\n  ".join(lines) + "Thanks") == "\n".join(lines)
    with pytest.raises(BadInput):
        armoured("yes")
