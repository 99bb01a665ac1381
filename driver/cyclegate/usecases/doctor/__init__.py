"""``doctor``: find what would stop a cycle, or let a bad one through, before any is run."""
