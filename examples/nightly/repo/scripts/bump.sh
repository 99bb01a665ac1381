set -eu
latest=$(ls "$RELEASES" | sort -V | tail -n 1)
echo "greeting==$latest" > requirements.txt
