"""Showing that checks can fail."""
