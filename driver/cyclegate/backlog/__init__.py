"""How cycles and work enter the system: registering, proposing, submitting and dry runs.

The package may import ``agents``, ``controls``, ``engine`` and everything below them.
"""
