"""The policy's ``[approvals]``."""

from typing import Annotated

from pydantic import AfterValidator

from cyclegate.core.schema.fields import Many, Table, Text
from cyclegate.core.signatures import parse_key


def _public_key(line: str) -> str:
    parse_key(line.strip())
    return line.strip()


class Approvals(Table):
    keys: Many[Annotated[Text, AfterValidator(_public_key)]] = ()
