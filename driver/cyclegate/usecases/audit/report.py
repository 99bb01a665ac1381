"""What an audit found."""

from collections import Counter
from typing import NamedTuple

from cyclegate.core.changes import Oid
from cyclegate.core.errors import Refused
from cyclegate.core.patterns import composed
from cyclegate.core.signatures import Key
from cyclegate.usecases.audit.logs import Book, Carrier
from cyclegate.usecases.audit.remarks import Fault, Note, Remark


class Report(NamedTuple):
    books: list[Book]
    carriers: dict[Oid, list[Carrier]]
    """By the commit that the log names."""
    signers: dict[tuple[Oid, str], Key]
    """By commit and cycle, where a signature is shown to cover what the commit holds."""
    remarks: list[Remark]
    required: int | None
    """How many commits ``--require`` named."""

    @property
    def faults(self) -> list[Remark]:
        return [each for each in self.remarks if isinstance(each.code, Fault)]

    @property
    def notes(self) -> list[Remark]:
        return [each for each in self.remarks if isinstance(each.code, Note)]

    @property
    def events(self) -> int:
        return sum(book.ledger.seq for book in self.books)

    def signer(self, carrier: Carrier) -> Key | None:
        return self.signers.get((carrier.commit.oid, carrier.landing.cycle))

    @property
    def signed(self) -> Counter[str]:
        """How many landings each key backs, by its fingerprint."""
        keys = ([*map(self.signer, found)] for found in self.carriers.values())
        return Counter(each[0].fingerprint for each in keys if each[0] and all(each))

    def carrier(self, name: str) -> Carrier:
        """The commit of a cycle, given its id or that commit's, if nothing puts it in doubt."""
        found = [
            each
            for carriers in self.carriers.values()
            for each in sorted(carriers, key=lambda each: not each.is_original)[:1]
            if each.landing.cycle == composed(name) or each.commit.oid == name
        ]
        cycles = {composed(name), *(each.landing.cycle for each in found)}
        for fault in self.faults:
            if fault.cycle is None or fault.cycle in cycles:
                raise Refused(f"The audit fails. {fault.message}", code=fault.code)
        if len(found) > 1:
            commits = " or ".join(each.commit.oid for each in found)
            raise Refused(f"Several cycles have landed as {name}. Name the commit: {commits}.")
        if found:
            return found[0]
        known = (book for book in self.books if book.ledger.get(composed(name)))
        status = next(known, self.books[0]).ledger[name]
        cause = "its commit isn't on the branch" if status.landed else f"it is {status.state}"
        raise Refused(
            f"{status.id} has no landed commit here: {cause}. See `cyclegate log {status.id}`.",
            code="wrong-state",
        )
