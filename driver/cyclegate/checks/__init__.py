"""The built-in checks. Each reads its input and returns a verdict with findings.

``grounding`` checks generated text, ``trials`` checks benchmark results, and ``claims`` checks what
a project says about itself. ``key`` marks text against an answer key, and ``panel`` combines
judges' verdicts. ``tables`` reads CSV and JSON rows for any of them, and ``arms`` decides which
arms a result names.

This package may import ``sandbox``, ``git``, ``trust``, ``config`` and the top-level helper
modules, but never the engine. A finding's rule, source, sentence, text and place make up the key
that the owner's rulings are stored under, so rewording a finding invalidates its rulings.
"""
