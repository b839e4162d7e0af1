command: sh app.sh {n} ${LIMIT:-65536} < deck.txt
matrix: {n: [1000, 50000, 100000]}
repeats: 2
patterns: {wrong: MISMATCH}
metrics: {rate: {pattern: 'rate=(\d+)', better: higher}}
