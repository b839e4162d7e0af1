command: sh edited.sh {n}
search: {n: 1..100}
effort: quick
