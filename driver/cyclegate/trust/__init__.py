"""The rules that decide whether work can be trusted: bounds, verdicts, test lists and digests.

Functions here take values and return values, and do no I/O, so their tests are tables. They may
import ``config``, ``errors`` and ``text``.
"""
