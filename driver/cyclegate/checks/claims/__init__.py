"""Checks on a project's claims: their ``evidence``, the ``published`` pages, and a ``bundle``.

Each check first reads what it needs, and then passes the values to a ``judge`` function that does
no I/O. This package may import whatever ``checks`` may, but not ``grounding`` or ``trials``.
"""
