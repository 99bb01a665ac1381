"""Checks on generated text: invented ``names``, invented ``numbers``, and ``text_format``.

``items`` reads their input and builds their results. ``owners`` judges whose number it is, from
``records`` and ``statements``. The other modules parse text, and do no I/O.
This package may import whatever ``checks`` may, but not ``trials`` or ``claims``.
"""
