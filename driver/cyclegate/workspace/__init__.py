"""Checkouts for commands to run in, prepared as the policy says, and snapshots of the results.

Start with ``workspace``. ``pool`` provides a checkout, which ``tree_writer`` fills, and
``working_copy`` reads back what commands changed. ``environments`` provides installed packages and
build caches from the ``store``. The package may import ``sandbox``, ``lifecycle``, ``git``,
``trust`` and ``config``.
"""
