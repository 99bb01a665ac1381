"""The driver: the steps that take a cycle from its registration to its landing.

``tick`` picks the cycles that have work to do, ``driver`` drives one, and ``steps`` has a function
for each step. It may import ``workspace``, ``sandbox``, ``lifecycle``, ``git``, ``trust`` and
``config``. Agents, controls and workers reach it through protocols.
"""
