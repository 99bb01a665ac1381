"""The rules that decide whether work can be trusted: bounds, verdicts, test lists and digests.

Functions here take values and return values, and do no I/O, so their tests are tables. They raise
only where their docstrings say so. Where the evidence is missing, the answer is one that doesn't
pass the work. They may import ``config``, ``errors`` and ``text``.
"""
