"""Controls and mutants, which show that a check can fail.

The package plugs into ``engine``, and may import it and everything below it.
"""
