"""Checks on benchmark results: whether a ``gain`` is real, and what ``scores`` mean.

``readers`` and ``result_files`` parse their input, and ``measuring`` runs trials itself. ``gain``,
``flaws`` and ``significance`` decide, and do no I/O. This package may import whatever ``checks``
may, but not ``grounding`` or ``claims``.
"""
