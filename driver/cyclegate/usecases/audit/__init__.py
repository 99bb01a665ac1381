"""The auditor's proof, from a clone alone. ``audit.py`` is the place to start reading."""
