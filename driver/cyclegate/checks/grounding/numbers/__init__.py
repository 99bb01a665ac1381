"""Numbers that the writer was never given."""
