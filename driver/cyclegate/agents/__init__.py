"""Coding agents as builders and reviewers, with their logins, budgets and autonomy ceiling.

The package plugs into ``engine``, and may import it and everything below it.
"""
