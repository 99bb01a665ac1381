"""Git plumbing: running git, reading and writing objects, and moving refs and checkouts.

It knows nothing about cycles. It may import ``trust`` for its value types, ``config`` and the
top-level helper modules.
"""
