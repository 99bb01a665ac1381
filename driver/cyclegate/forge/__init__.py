"""Working with a forge: ``sync`` fetches, tracks each pull request, and publishes approved work.

This is the only package that pushes, and ``run`` never imports it. It may import ``review``,
``audit`` and everything below them.
"""
