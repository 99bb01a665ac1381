"""The auditor's tools: querying the log, and verifying it against the branch.

The package trusts only git's objects, and writes nothing to the repository. It may import
``engine`` and everything below it.
"""
