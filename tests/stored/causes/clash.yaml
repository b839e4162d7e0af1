command: echo {n} > out.txt; sleep 0.4; test $(cat out.txt) = {n} -a {n} -le 4
matrix: {n: 1..6}
