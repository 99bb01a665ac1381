# Runs the quick tests on a Mac, where `auto` uses sandbox-runtime.
name: macOS

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  quick:
    runs-on: macos-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v4
        with:
          node-version: "22"
      - run: npm install --global @anthropic-ai/sandbox-runtime
      # With CI set, a test that needs something that only Linux has would fail instead of skipping.
      - run: env -u CI scripts/test --quick
