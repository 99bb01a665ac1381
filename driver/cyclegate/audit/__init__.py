"""The auditor's tools, which query the log and verify it against the branch.

The package trusts only git's objects, and writes nothing to the repository. It may import
``engine`` and everything below it.
"""
