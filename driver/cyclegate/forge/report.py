"""What one `sync` did, and what it couldn't do."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from cyclegate.errors import CyclegateError, combined_exit_code


@dataclass
class Report:
    done: list[str] = field(default_factory=list)
    """A sentence for each thing that changed."""
    warnings: list[str] = field(default_factory=list)
    faults: list[CyclegateError] = field(default_factory=list)

    @property
    def exit_code(self) -> int:
        return combined_exit_code(fault.exit_code for fault in self.faults)

    @contextmanager
    def carrying_on(self) -> Iterator[None]:
        """Record an expected error, so that it doesn't stop the rest of the sync."""
        try:
            yield
        except CyclegateError as fault:
            self.faults.append(fault)
