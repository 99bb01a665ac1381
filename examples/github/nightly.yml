# Runs the loop on GitHub. Copy it to .github/workflows/, and in the repository's settings:
#
# - Set the variable CYCLEGATE_SOURCE to what pip installs: a pinned wheel or git URL.
# - Add the secret ANTHROPIC_API_KEY. The policy's agent needs preset = "claude",
#   network = ["api.anthropic.com"] and pass_env = ["ANTHROPIC_API_KEY"].
# - Add the secret CYCLEGATE_TOKEN: a token of an account that isn't a maintainer's, which can
#   write contents, issues and pull requests, and read actions and commit statuses.
#   Without it, the workflow's own token is used. That can't open a pull request until you turn on
#   "Allow GitHub Actions to create and approve pull requests" under Actions > General, and the
#   workflows of a pull request that it opens don't start by themselves.
#
# The policy needs [forge] with remote = "origin", log_remote = "origin" and preset = "gh".
# The runner must have whatever your gates need, or else [workspace] setup must install it.
name: cyclegate nightly
on:
  schedule:
    - cron: "17 2 * * *" # Comments are answered only this often. For every hour: "17 * * * *"
  workflow_dispatch:
permissions:
  contents: write # For the log, the drafts and the cycles' branches.
  pull-requests: write
  issues: write
  actions: read # For the log of a check that fails.
  checks: read
  statuses: read
concurrency:
  group: cyclegate # Two jobs at once would fork the log.
  cancel-in-progress: false
jobs:
  loop:
    runs-on: ubuntu-24.04
    steps:
      - name: Install cyclegate, its sandbox and the agent
        env:
          SOURCE: ${{ vars.CYCLEGATE_SOURCE }}
        run: |
          sudo apt-get update
          sudo apt-get install -y bubblewrap
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          pipx install "$SOURCE"
          npm install --global @anthropic-ai/claude-code
          git config --global credential.helper '!gh auth git-credential'
      # A fresh clone doesn't trust the cycles in a fetched log, so each job goes on with the last
      # one's clone. The workflows of any pull request can read this cache, refused work included.
      - uses: actions/cache/restore@v4
        with:
          path: clone
          key: cyclegate-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: cyclegate-
      - name: Fetch, and read the forge
        env:
          GH_TOKEN: ${{ secrets.CYCLEGATE_TOKEN || github.token }} # Only the two syncs get it.
        run: |
          test -d clone || git clone "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" clone
          cd clone
          cyclegate sync
      - run: cyclegate run
        if: ${{ !cancelled() }} # One pull request's fault mustn't stop the other cycles.
        working-directory: clone
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
      - run: cyclegate sync --push
        if: always() # A cycle that failed is in the log too, and the others' work must be kept.
        working-directory: clone
        env:
          GH_TOKEN: ${{ secrets.CYCLEGATE_TOKEN || github.token }}
      - uses: actions/cache/save@v4
        if: always()
        with:
          path: clone
          key: cyclegate-${{ github.run_id }}-${{ github.run_attempt }}
