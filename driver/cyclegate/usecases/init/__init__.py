"""``init``: recognise how a project is tested, and write its first policy."""
