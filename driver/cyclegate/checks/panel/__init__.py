"""A blind panel of judges, apart from running them, which ``agents.panel`` does.

``questions`` turns a panel file into what judges see. ``record`` stores their answers, and
``sheet`` lets a person give some. ``results`` is `check panel`, with its statistics in ``kappa``.
This package may import whatever ``checks`` may, and the other checks' readers.
"""
