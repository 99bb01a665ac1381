"""Coding agents, as builders and as reviewers."""
