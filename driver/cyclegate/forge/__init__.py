"""Following a forge: `sync` fetches, learns what became of each pull request, and publishes.

This is the only package that contacts a remote, and `run` never imports it. It may import
`review`, `audit` and everything below them.
"""
