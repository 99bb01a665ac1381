"""Readers for the test runners that don't write JUnit XML. Each turns a run into a ``Listing``.

A reader returns None for text that isn't its runner's. A run that ends before its last test has
failed, whatever its exit code, so code that exits early can't pass.
"""
