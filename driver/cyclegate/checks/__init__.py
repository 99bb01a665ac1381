"""The built-in checks: pure functions from input to a verdict."""
