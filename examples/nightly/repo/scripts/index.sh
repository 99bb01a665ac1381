echo "# Notes"
echo
for note in notes/*.md; do
    echo "- [$(sed -n '1s/^# //p' "$note")]($note)"
done
