test "$1" -le 50
