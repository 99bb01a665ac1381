"""Reads a backlog as people keep it, and gives one report for each open item.

``paths`` walks what `add` was given, and picks the reader for each file: ``notes``, ``checklists``,
``exports`` or ``mail``. Nothing here knows of cycles or of the log.
"""
