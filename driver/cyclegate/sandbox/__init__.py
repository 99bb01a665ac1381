"""Running one command in containment: bubblewrap, Landlock, a wrapper, or none.

``runner`` chooses the level. The package knows nothing about cycles or git, and may import
``config`` and the top-level helper modules.
"""
