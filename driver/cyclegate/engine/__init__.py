"""The driver, which takes a cycle from its registration to its landing.

To follow one cycle, read these in order:

- ``tick``: how `run` picks the cycles that can move.
- ``driver``: the loop that takes one cycle's next step, and logs its event.
- ``steps``: one function for each step, from the baseline to the draft.
- ``landing``: how an approved draft reaches the branch.

Each step is given a ``context``, and passes on only the parts that are needed: the ``terms`` that
the work is held to, and the base on which ``evaluation`` runs checks. The other modules hold the
details of one step or one feature.

The package may import ``workspace``, ``sandbox``, ``lifecycle``, ``git``, ``trust`` and ``config``.
Agents, controls and workers plug in through the protocols in ``context``.
"""
