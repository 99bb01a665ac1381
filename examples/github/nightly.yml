# Runs the loop once a night, in a fresh clone. Copy it to .github/workflows/.
# The repository variable CYCLEGATE_SOURCE says what pip installs: a pinned wheel or git URL.
name: cyclegate nightly
on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
permissions:
  contents: write # For the log, the drafts and approved branches.
  pull-requests: write
concurrency:
  group: cyclegate # Two jobs at once would fork the log.
  cancel-in-progress: false
jobs:
  loop:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false # Only the two syncs get the token.
      - name: Install cyclegate and its sandbox
        env:
          SOURCE: ${{ vars.CYCLEGATE_SOURCE }}
        run: |
          sudo apt-get update
          sudo apt-get install -y bubblewrap
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          pipx install "$SOURCE"
          git config --global credential.helper '!gh auth git-credential'
      - run: cyclegate sync
        env:
          GH_TOKEN: ${{ github.token }}
      - run: cyclegate run
      - run: cyclegate sync --push
        if: always() # A cycle that failed is in the log too, and the others' work must be kept.
        env:
          GH_TOKEN: ${{ github.token }}
