command: sh app.sh $(({n} * {width})) ${LIMIT:-65536}
search: {n: 1..2**20}
matrix: {width: [1, 4]}
quantities: {bytes: n * width}
patterns: {wrong: MISMATCH}
