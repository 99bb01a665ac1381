"""The built-in checks. Each reads its input and returns a verdict with findings.

``grounding`` checks generated text, ``trials`` checks benchmark results, and ``claims`` checks what
a project says about itself. ``tables`` reads CSV and JSON rows for any of them.

This package may import ``git``, ``trust``, ``config`` and the top-level helper modules, but never
the engine. A finding's rule, source, sentence, text and place make up the key that the owner's
rulings are stored under, so rewording a finding invalidates its rulings.
"""
