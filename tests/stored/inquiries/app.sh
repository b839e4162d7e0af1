# Usage: app.sh N LIMIT. Gives a wrong result above LIMIT.
echo "rate=$((1000 + $1 % 7))"
[ "$1" -le "$2" ] || { echo "MISMATCH at $1"; exit 1; }
