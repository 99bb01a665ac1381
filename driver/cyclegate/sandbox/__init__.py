"""Runs one command in a sandbox: bubblewrap, Landlock, a wrapper of the owner's, or none.

Start with ``job`` (what is run) and ``runner`` (which chooses the level). ``mounts`` and
``toolchains`` decide which files a command can reach, ``proxy`` which hosts, and ``process``
supervises it. The package knows nothing about cycles or git, and may import ``config`` and the
top-level helper modules.
"""
