command: sed s/@N@/{n}/ deck.in | sh
matrix: {n: [10, 20, 30]}
