"""The state machine of a cycle, and the log that stores it. Read the modules in this order:

- ``states``: the states, and the table of every transition.
- ``events``: what is logged for each transition.
- ``status`` and ``fold``: what the log says about one cycle, and how an event is applied to that.
- ``definition``, ``candidates``, ``decision`` and ``landing``: the four main parts of a status.
- ``next_action``: what a cycle needs next.
- ``ledger`` and ``log``: the status of every cycle, and the branch that holds the events.

``evidence``, ``attempts``, ``rounds`` and ``spending`` are the smaller parts, ``recurrence``
adds recurring cycles, and ``plans`` groups cycles. Only ``log`` does I/O. The package may import
``git``, ``trust`` and ``config``.
"""
