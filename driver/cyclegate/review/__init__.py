"""The owner's side of a cycle: its review, and approvals, rulings and other decisions.

The package may import ``backlog``, ``engine`` and everything below them.
"""
