"""Checkouts for commands to run in, prepared as the policy says, and snapshots of the results.

Start with ``workspace``. The package may import ``sandbox``, ``lifecycle``, ``git``, ``trust`` and
``config``.
"""
