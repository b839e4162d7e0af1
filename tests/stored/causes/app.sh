. ./limit.sh
echo "n=$1" > last.dat
test "$1" -le "$LIMIT" || { echo "ERROR: the table holds $LIMIT entries" >&2; exit 3; }
