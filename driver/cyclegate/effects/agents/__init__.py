"""Coding agents: calling one, lending it a login, and reading what it says of its run."""
