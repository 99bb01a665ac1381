"""Which passed variables are secrets. If `CI=true` were, no work could say `true`."""

import re

BROKER = "CYCLEGATE_BROKER"
WORKER_KEY = "CYCLEGATE_WORKER_KEY"
WITHHELD = (BROKER, WORKER_KEY)
"""No command gets these, whatever ``pass_env`` says: it could forge its own verdict."""

_TELLING_NAME = re.compile(r"KEY|TOKEN|SECRET|PASS|CREDENTIAL|AUTH|PRIVATE", re.IGNORECASE)
_PLAIN_VALUE = re.compile(r"[A-Za-z]{1,15}|[\d.]{1,15}|[a-z]+://[^@?]*")


def is_secret(name: str, value: str, *, is_path: bool) -> bool:
    if is_path:
        return False
    if _TELLING_NAME.search(name):
        return len(value) >= 6
    return len(value) >= 8 and not _PLAIN_VALUE.fullmatch(value)
