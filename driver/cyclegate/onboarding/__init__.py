"""Getting started: ``demo``, ``init`` and ``doctor``.

The package may import any other except ``cli``, ``web`` and ``mcp``.
"""
