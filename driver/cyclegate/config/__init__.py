"""The files that users write (the policy, cycles and expectations), and the limits.

Everything here turns bytes into validated values and does no I/O. It imports only ``errors`` and
``text``.
"""
