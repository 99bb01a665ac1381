"""The benchmarks behind docs/speed.md. Run them with scripts/bench."""
