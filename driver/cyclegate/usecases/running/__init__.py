"""Running one command, or one check, in a workspace."""
