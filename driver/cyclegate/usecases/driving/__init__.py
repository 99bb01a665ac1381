"""Taking one cycle through the table. Start with ``steps``."""
