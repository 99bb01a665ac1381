"""Reading the inputs of the built-in checks."""
