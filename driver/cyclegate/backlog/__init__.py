"""Getting cycles and work in: registering, proposing, submitting and dry runs.

The package may import ``agents``, ``controls``, ``engine`` and everything below them.
"""
