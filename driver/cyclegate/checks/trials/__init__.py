"""Checks on benchmark results: whether a ``gain`` is real, and what ``scores`` mean.

``readers`` parses their input. ``significance`` and ``intervals`` are the statistics, and do no
I/O. This package may import whatever ``checks`` may, but not ``grounding`` or ``claims``.
"""
