"""Checks on other machines: what is said, and each side of the conversation."""
