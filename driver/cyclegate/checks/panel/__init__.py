"""A blind panel of judges. The judges themselves are run by ``agents.panel``.

``questions`` turns a panel file into what judges see. ``record`` stores their answers, and
``sheet`` lets a person answer too. `check panel` reads ``verdicts`` and works out the ``results``.
This package may import whatever ``checks`` may, and the other checks' readers.
"""
