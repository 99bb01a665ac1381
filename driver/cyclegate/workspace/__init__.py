"""Checkouts for commands to run in, prepared as the policy says, and snapshots of the results.

Start with ``workspace``. ``pool`` provides a checkout, which ``tree_writer`` fills, and
``working_copy`` reads back what commands changed. The package may import ``sandbox``,
``lifecycle``, ``git``, ``trust`` and ``config``.
"""
