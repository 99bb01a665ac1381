"""Runs one command at a time, contained as well as this machine allows."""
