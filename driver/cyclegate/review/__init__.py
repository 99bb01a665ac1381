"""The owner's side: what a review shows, and approvals, rulings and the other decisions.

The package may import ``backlog``, ``engine`` and everything below them.
"""
