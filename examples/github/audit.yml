# Fails a pull request unless each of its commits came from an approved cycle.
# Copy it to .github/workflows/. It expects the log in the same repository.
# The repository variable CYCLEGATE_SOURCE says what pip installs: a pinned wheel or git URL.
#
# With approve = "review", it fails until `sync --push` has logged the review. Then run it again.
name: cyclegate audit
on:
  pull_request:
  merge_group: # Without this, a merge queue would wait for this check for ever.
permissions:
  contents: read
jobs:
  audit:
    name: cyclegate audit # By this name, `sync` knows that no builder can mend its failure.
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
          BASE: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha }}
          HEAD: ${{ github.event.pull_request.head.sha || github.event.merge_group.head_sha }}
