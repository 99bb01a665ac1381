"""Checks on generated text: invented ``names``, invented ``numbers``, and ``text_format``.

``items`` reads their input and builds their results. ``owners`` decides whose number it is, from
``records`` and ``statements``, and ``timetables`` checks hours against their weekdays. The other
modules parse text, and do no I/O.
This package may import whatever ``checks`` may, but not ``trials`` or ``claims``.
"""
