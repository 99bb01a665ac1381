"""Reads a saved email. Its headers, and the addresses in them, are left out of the report."""

import codecs
import email
import email.policy
import email.utils
import re
from email.message import EmailMessage, MIMEPart
from pathlib import Path, PureWindowsPath

from cyclegate.backlog.reading.items import Item, NotABacklog, Report
from cyclegate.backlog.titles import find_title
from cyclegate.checks.claims.page_text import extract_blocks

_PREFIXES = re.compile(r"^((re|fwd?|aw|wg|tr)\s*:\s*)+", re.IGNORECASE)
_ADDRESS_FIELDS = ("from", "to", "cc", "bcc", "reply-to", "sender")
_QUOTED_FIELD = re.compile(r"^[> ]*(from|to|cc|reply-to):.*@.*\n?", re.IGNORECASE | re.MULTILINE)


def looks_like_mail(data: bytes) -> bool:
    """Whether a mail program wrote this. A person may type From and Subject, but not the rest."""
    message = _message(data)
    return "from" in message and ("mime-version" in message or "message-id" in message)


def _message(data: bytes) -> EmailMessage:
    return email.message_from_bytes(data.removeprefix(codecs.BOM_UTF8), policy=email.policy.default)


def read_mail(data: bytes, path: Path) -> list[Item]:
    message = _message(data)
    if not ("subject" in message or "from" in message):
        raise NotABacklog("it has no mail headers. Save it again as .eml, or as .txt")
    # A report that was forwarded as an attachment is a message inside the message.
    messages = [part for part in message.walk() if "from" in part or part is message]
    subject = _PREFIXES.sub("", " ".join(str(message.get("subject", "")).split()))
    text = "\n\n".join(filter(None, [subject, *map(_body, messages)]))
    if not text.strip():
        raise NotABacklog("it has no subject and no text. Describe the problem in a text file")
    text = _without_addresses(text, messages)
    # Mail programs name the file after its sender or its subject, so only the subject is trusted.
    name = path.stem if "@" not in path.stem and str(path) != "-" else find_title(text) or "report"
    return [Report(name, text, attachments=_attachments(message))]


def _body(message: EmailMessage) -> str:
    part = message.get_body(("plain", "html"))
    if part is None:
        return ""
    try:
        # Without a label, the standard says ASCII, and mail programs write UTF-8.
        text = _payload(part).decode(part.get_content_charset("utf-8"), errors="replace")
    except LookupError as error:
        raise NotABacklog(f"it has an {error}. Save its text as UTF-8") from None
    if part.get_content_subtype() == "html":
        return "\n\n".join(block.text.strip() for block in extract_blocks(text, "html"))
    return text.strip()


def _payload(part: MIMEPart) -> bytes:
    data = part.get_payload(decode=True)
    return data if isinstance(data, bytes) else b""


def _without_addresses(text: str, messages: list[EmailMessage]) -> str:
    """Remove the correspondents' addresses. Any other may be the input that shows the bug."""
    fields = [
        str(value)
        for each in messages
        for name in _ADDRESS_FIELDS
        for value in each.get_all(name, [])
    ]
    for _, address in email.utils.getaddresses(fields):
        if "@" in address:
            text = re.sub(re.escape(address), "[address]", text, flags=re.IGNORECASE)
    return _QUOTED_FIELD.sub("", text)


def _attachments(message: EmailMessage) -> dict[str, bytes]:
    found: dict[str, bytes] = {}
    for part in message.walk():
        if part.get_filename() and not part.is_multipart():
            # The sender chose the name, so it may try to be a path, or to be hidden.
            name = PureWindowsPath(part.get_filename() or "").name
            name = re.sub(r"[\x00-\x1f]", "", name).lstrip(".")[-60:] or "attachment"
            while name in found:
                name = f"{len(found)}-{name}"
            found[name] = _payload(part)
    return found
