"""The state machine of a cycle: its states, its events, what it needs next, and the log.

Start with ``states``. ``fold`` turns ``events`` into a ``status``. Only ``log`` does I/O. The
package may import ``git``, ``trust`` and ``config``.
"""
