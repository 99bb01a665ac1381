"""Names that the writer was never given."""
