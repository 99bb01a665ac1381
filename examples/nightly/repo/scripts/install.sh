set -eu
pinned=$(sed -n 's/^greeting==//p' requirements.txt)
mkdir -p packages
cp "$RELEASES/$pinned/greeting.py" packages/
