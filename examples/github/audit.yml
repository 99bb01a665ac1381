# Fails a pull request unless each of its commits came from an approved cycle.
# Copy it to .github/workflows/. It expects the log in the same repository.
# The repository variable CYCLEGATE_SOURCE says what pip installs: a pinned wheel or git URL.
name: cyclegate audit
on:
  pull_request:
permissions:
  contents: read
jobs:
  audit:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # Every branch with its history, the log included.
          persist-credentials: false
      - name: Install cyclegate
        env:
          SOURCE: ${{ vars.CYCLEGATE_SOURCE }}
        run: pipx install "$SOURCE"
      - run: cyclegate audit --require "$BASE..$HEAD"
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
          HEAD: ${{ github.event.pull_request.head.sha }}
