"""Rows as people export them: JSON Lines, JSON or CSV, from a script or a spreadsheet."""
