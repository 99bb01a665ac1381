"""Checks on a project's claims: their ``evidence``, ``published`` pages, and evidence ``bundle``.

Each check first reads what it needs, and then passes the values to a ``judge`` function that does
no I/O. This package may import whatever ``checks`` may, but not ``grounding`` or ``trials``.
"""
