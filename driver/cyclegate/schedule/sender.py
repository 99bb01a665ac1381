"""The background process that sends notices through Apprise.

Only one runs at a time, and it records each delivery as it goes. Addresses are secrets, so no error
message includes one.
"""

import hashlib
import os
import signal
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from cyclegate.config import limits
from cyclegate.engine.project import Project
from cyclegate.errors import CyclegateError, SetupError
from cyclegate.locks import Busy, locked
from cyclegate.schedule.messages import format_message
from cyclegate.schedule.notices import Notice, read_sent, unsent_notices, write_sent
from cyclegate.text import well_formed


def _deliver(url: str, title: str, body: str) -> None:
    try:
        import apprise
    except ImportError:
        raise SetupError(
            "Apprise isn't installed. Run `pip install '.[notify]'` in a clone of cyclegate."
        ) from None
    services = apprise.Apprise(asset=apprise.AppriseAsset(app_id="cyclegate"))
    if not services.add(url):
        raise SetupError("Apprise can't read one of the URLs. Try each with `apprise -vv -b test`.")
    text = apprise.NotifyFormat.TEXT
    if not services.notify(
        body=body, title=title, body_format=text, timeout=limits.NOTIFY_SEND_SECONDS
    ):
        raise SetupError(f"The {url.partition(':')[0]} service didn't accept the message.")


def send_unsent(project: Project) -> None:
    with suppress(Busy), locked(project.repo.locks / "notify.lock", wait=0):
        faults: list[str] = []
        for branch, notices in unsent_notices(project, read_sent(project)).items():
            faults += _send_to_all(project, branch, notices)
        fault = well_formed(" ".join(faults)) or None
        write_sent(project, replace(read_sent(project), fault=fault))


def _send_to_all(project: Project, branch: str, notices: Sequence[Notice]) -> list[str]:
    """Send to every address, even if one is down, and return the error messages."""
    try:
        urls, faults = _urls(project, branch)
    except CyclegateError as error:
        return [error.message]
    for url in urls:
        try:
            _send_to(project, url, notices)
        except SetupError as error:
            faults.append(error.message)
        except Exception as error:  # Nobody reads this process's output. The text may hold the URL.
            faults.append(f"The sender stopped: {type(error).__name__}.")
    if not faults:
        sent = read_sent(project)
        write_sent(project, replace(sent, keys=sent.keys | {each.key for each in notices}))
    return list(dict.fromkeys(faults))


def _urls(project: Project, branch: str) -> tuple[list[str], list[str]]:
    """Return the addresses in a branch's policy, and an error message if some are missing."""
    if (tip := project.target(branch)) is None:
        return [], []
    settings = project.rules(tip).policy.notify
    name = settings.urls_env
    more = os.environ.get(name, "").split() if name else []
    faults = [f"${name} isn't set in the loop's environment."] if name and not more else []
    return [*settings.urls, *more], faults


def _send_to(project: Project, url: str, notices: Sequence[Notice]) -> None:
    sent, address = read_sent(project), hashlib.sha256(os.fsencode(url)).hexdigest()[:8]
    receipts = {f"{each.key} {address}": each for each in notices}
    if fresh := [each for receipt, each in receipts.items() if receipt not in sent.receipts]:
        _deliver(url, *format_message(project.repo.root.name, fresh))
        write_sent(project, replace(sent, receipts=sent.receipts.union(receipts)))


if __name__ == "__main__":
    signal.alarm(limits.NOTIFY_SENDER_SECONDS)
    send_unsent(Project.find())
