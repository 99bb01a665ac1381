"""The rules: cycles, policy, bounds, events, verdicts and the state table. No I/O."""
